"""Label files as people have them. A cat shows the faults that the first eleven names hide."""

import json
import re

import pytest

from tercel import TercelError
from tercel.common.errors import UsageError
from tercel.common.values import Names, checked
from tercel.models.labels import classes as class_names
from tercel.models.labels import coco
from tercel.models.labels.files import read_label_file
from tercel.models.labels.fitting import fit_labels, own_labels, shown_names
from tercel.models.metadata import Metadata

NAMES_80 = list(coco.NAMES)
NAMES_90 = coco.for_classes(90)
BY_ID = dict(zip(coco.IDS, coco.NAMES, strict=True))
PBTXT = "".join(
    f'item {{\n  name: "/m/0{i}"\n  id: {i}\n  display_name: "{name}"  # {{\n}}\n'
    for i, name in BY_ID.items()
)
COCO_FILES = {
    "80.txt": "\n".join(NAMES_80),
    "90.txt": "\n".join(NAMES_90) + "\n",
    "91.txt": "\n".join(["???", *NAMES_90]),
    "81.names": "\n".join(["__background__", *NAMES_80]),
    "blank gaps.txt": "\n".join(NAMES_90).replace("???", ""),
    "windows.txt": "\ufeff" + "\r\n".join(NAMES_90) + "\r\n\r\n",
    "from 0.txt": "\n".join(f"{i - 1}  {name}" for i, name in BY_ID.items()),
    "from 1.txt": "\n".join(f"{i} {name}" for i, name in BY_ID.items()),
    "with background.txt": "\n".join(f"{i}: {n}" for i, n in ({0: "background"} | BY_ID).items()),
    "sheet.csv": "id,name\n" + "\n".join(f'{i},"{name}"' for i, name in enumerate(NAMES_80)),
    "map.pbtxt": PBTXT,
    "mapping.yaml": "path: ../coco\nnames:\n"
    + "".join(f"  {i}: {n}\n" for i, n in enumerate(NAMES_80)),
    "list.yaml": f"nc: 80\nnames: {NAMES_80}\n",
    "list.json": json.dumps(NAMES_80, indent="\t"),
    "mapping.json": json.dumps(BY_ID),
}


def fitted(tmp_path, text, classes, name="labels.txt"):
    path = tmp_path / name
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return fit_labels(read_label_file(path), classes, name)


@pytest.mark.parametrize(("classes", "cat"), [(80, 15), (90, 16)])
@pytest.mark.parametrize("name", COCO_FILES)
def test_every_coco_file_fits_both_kinds_of_model(tmp_path, name, classes, cat):
    labels = fitted(tmp_path, COCO_FILES[name], classes, name).settings["labels"]
    assert (labels[0], labels[cat], labels[-1]) == ("person", "cat", "toothbrush")
    assert len(labels) == classes


def test_moving_names_to_fit_is_reported(tmp_path):
    assert not fitted(tmp_path, COCO_FILES["91.txt"], 90).guess
    moved = fitted(tmp_path, COCO_FILES["80.txt"], 90)
    assert moved.guess
    assert "80" in moved.reason
    assert "90" in moved.reason


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("a.txt", "1 euro\n2 euro\n", ["1 euro", "2 euro"]),
        ("a.txt", "1 way\n30 mph\nstop", ["1 way", "30 mph", "stop"]),
        ("a.txt", "1 way\n30 mph", ["1 way", "30 mph"]),
        ("a.txt", "0\n1\n2", ["0", "1", "2"]),
        ("a.txt", "# pets\n- cat\n- 'sea-lion'", ["cat", "sea-lion"]),
        ("a.txt", "- cat\ndog", ["- cat", "dog"]),
        ("a.txt", "cat, dog, sea lion\n", ["cat", "dog", "sea lion"]),
        ("a.txt", "tench, Tinca tinca\n", ["tench, Tinca tinca"]),
        ("a.txt", "0 cat", ["cat"]),
        ("a.json", '{"dog": 1, "cat": 0}', ["cat", "dog"]),
        ("a.txt", "2 fox\n0 Class 1", ["Class 1", "???", "fox"]),
        ("a.txt", "# animals\n\n кошка \n\n猫\n", ["кошка", "猫"]),
        ("a.csv", "name;note;Class ID\nfox, red;x;1\n;;\nhen;y;0", ["hen", "fox, red"]),
        ("a.txt", "red\xa0fox\n\x1b[2Jhen", ["red fox", "[2Jhen"]),
        ("a.csv", 'id,name\n0,"red\nfox"\n1,hen', ["red fox", "hen"]),
        ("a.json", json.dumps(["🦊", "𩸽", "a\ud800"]), ["🦊", "𩸽", "a"]),
        ("a.txt", "Class 1\nClass 0\nClass 2", ["Class 1", "Class 0", "Class 2"]),
        ("a.txt", "Gate 2\nZone 1", ["Gate 2", "Zone 1"]),
        ("a.txt", "limit, 30\nlimit, 50", ["limit, 30", "limit, 50"]),
        ("a.txt", "cup\n0,5 l\n1,25 l", ["cup", "0,5 l", "1,25 l"]),
        ("a.txt", '"cola,330"\n"water,500"', ["cola,330", "water,500"]),
        ("a.txt", "tench, Tinca tinca\nhen", ["tench, Tinca tinca", "hen"]),
        ("a.txt", "1,hen\n0,tench, Tinca tinca", ["tench, Tinca tinca", "hen"]),
        ("a.csv", "bird,3\ncat,0", ["cat", "???", "???", "bird"]),
        ("a.txt", "bird: 3\ncat: 1", ["cat", "???", "bird"]),
        ("a.json", '["cat", null, "null", 10]', ["cat", "???", "null", "10"]),
        ("a.pbtxt", r'item { id: 1 name: "caf\303\251" }', ["café"]),
        ("a.pbtxt", r'item { id: 1 name: "th\xc3\xa9 " "\u732b\U0001F98A é" }', ["thé 猫🦊 é"]),
        ("a.pbtxt", r'item { id: 1 name: "a\\303\t\"b\"" }', ['a\\303 "b"']),
        ("a.txt", "#1\n#2", ["#1", "#2"]),
        ("a.yaml", "names: [no, on, 010, null]", ["no", "on", "010", "null"]),
        (
            "a.txt",
            "item { id: 2 name: 'b' keypoints { id: 9 } }\nitem { id: 1, name: 'it\\'s' }",
            ["it's", "b"],
        ),
    ],
)
def test_names_keep_their_text(tmp_path, name, text, expected):
    assert fitted(tmp_path, text, len(expected), name).settings["labels"] == expected


@pytest.mark.parametrize(
    ("name", "text", "classes", "message"),
    [
        ("a.txt", "cat\ndog", 3, "has 2 names, but the model has 3 classes"),
        ("a.txt", "cat\ndog\nfox", 2, "has 3 names, but the model has 2 classes"),
        ("a.txt", "\n".join(f"n{i}" for i in range(80)), 90, "has 80 names, but the model has 90"),
        ("a.pbtxt", "item { id: 1 name: 'a' }\nitem { id: 2 name: 'b' }", 3, "has 2 names"),
        ("a.txt", "0 cat\n0 dog", 2, "gives the id 0 to both"),
        ("a.txt", "0 cat\n999999999 dog", 2, "ids stop at"),
        ("a.txt", " \n\n", 2, "is empty"),
        ("a.txt", "cat\ndog".encode("utf-16"), 2, "not UTF-8"),
        ("a.txt", "café\nthé".encode("cp1252"), 2, "not UTF-8"),
        ("a.yaml", "train: images", 2, "holds no class names"),
        ("a.yaml", "names: [a, b", 2, "not valid YAML"),
        ("a.yaml", "names:\n  0: a\n  0: b", 1, "line 3"),
        ("a.txt", "Animals\ncat\ndog", 2, "delete the first if it is a title"),
        ("a.csv", "0,cat,pet\n1,fox,wild", 2, "which column is the name"),
        ("a.csv", "cat,0,7\nfox,1,9", 2, "which column is the id"),
        ("a.csv", "cat,120\nfox,45", 2, "start at 45"),
        ("a.csv", "0,cat\nl,fox\n2,hen", 3, "'l,fox' of .* needs a whole id"),
        ("a.json", "null", 1, "holds no class names"),
        ("a.json", "[null]", 1, "holds no class names"),
        ("a.json", '{"0": "a", "0": "b"}', 1, "0 again"),
        ("a.pbtxt", r'item { id: 1 name: "caf\351" }', 1, "escapes are not UTF-8"),
        ("a.txt", "a" + "\n" * 200_000 + "b", 2, "over 200,000 lines"),
        ("a.pbtxt", "item { name: 'a' }", 1, "needs an id"),
        ("a.txt", "a\n" * (3 << 20), 1, "over 4 MB"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_file_that_does_not_fit_is_refused(tmp_path, name, text, classes, message):
    with pytest.raises(TercelError, match=message):
        fitted(tmp_path, text, classes, name)


@pytest.mark.parametrize(
    "text",
    [
        "bird,2\ncat,0\ndog,1",
        "bird;3;\r\ncat;1;\r\ndog;2;\r\n",
        "bird\t2\ncat\t0\ndog\t1",
        "bird 2\ncat 0\ndog 1",
        "bird: 3\ncat: 1\ndog: 2",
        "2,bird,#0000ff\n0,cat,#ff0000\n1,dog",
        "2 bird #0000ff\n0 cat #ff0000\n1 dog #00ff00",
        "2,bird,0,0,255\n0,cat,255,0,0\n1,dog,0,255,0",
        '2,bird,"(0, 0, 255)"\n0,cat,"(255, 0, 0)"\n1,dog,"(0, 255, 0)"',
        "#0000ff,2,bird\n#ff0000,0,cat\n#00ff00,1,dog",
        "cat,#ff0000\ndog,#00ff00\nbird,#0000ff",
        "Nr;Klasse\n2;bird\n0;cat\n1;dog",
        "Classe,N°\nbird,3\ncat,1\ndog,2",
        "Nr;Name;Farbe\n2;bird;blau\n0;cat;rot\n1;dog;grün",
        ",name\n0,cat\n1,dog\n2,bird",
        "name,notes\ncat,purrs\ndog,\nbird,sings",
        "# pets\nid,name\n0.0,cat\n1.0,dog\n2.0,bird",
        '0, "cat"\n1, "dog"\n2, "bird"',
        '[null, "cat", "dog", "bird"]',
        '{"0": null, "1": "cat", "2": "dog", "3": "bird"}',
        "{0: 'cat',\n\t1: 'dog', 2: 'bird'}",
        pytest.param("cat\ndog\nbird" + "\n" * 100_000, id="blank lines after"),
        pytest.param("cat\ndog" + " \n" * 100_000 + "bird", id="blank lines between"),
        pytest.param("\n" * 100_000 + "0,cat\n1,dog\n2,bird", id="blank lines before"),
    ],
)
def test_ways_of_saving_three_names(tmp_path, text, caplog):
    assert fitted(tmp_path, text, 3).settings["labels"] == ["cat", "dog", "bird"]
    assert not caplog.text


@pytest.mark.parametrize(
    ("above", "named"),
    [
        ("sep=;\n", "'sep=;' of .* separator"),
        ("sep=;\nNr;Klasse\n", "'sep=;' of .* separator"),
        ("Our pets\n", "'Our pets' of .* title"),
        ("Our pets;\n;\nid;name\n", "'Our pets' of .* title"),
        ("Our pets\nNr;Klasse\n", "'Our pets' of .* title"),
    ],
)
def test_a_row_above_a_table_is_named_and_left_out(tmp_path, above, named, caplog):
    text = above + "0;cat\n1;dog"
    assert fitted(tmp_path, text, 2).settings["labels"] == ["cat", "dog"]
    assert re.search(named, caplog.text)
    with pytest.raises(TercelError, match="has 2 names"):
        fitted(tmp_path, text, 2 + len(above.splitlines()))


def test_a_background_that_would_be_class_0_is_flagged(tmp_path):
    assert fitted(tmp_path, "background\ncat\ndog", 3).guess


def test_metadata_comes_before_coco_and_coco_before_numbers():
    packed = [f"name {i}" for i in range(80)]
    assert own_labels(Metadata(labels=packed), 80).settings["labels"] == packed
    assert own_labels(Metadata(), 80).settings["labels"][15] == "cat"
    assert own_labels(Metadata(), 80).guess
    assert shown_names(own_labels(Metadata(), 3).settings["labels"], 3) == ("0", "1", "2")


def test_too_few_packed_names_are_used_and_reported():
    choice = own_labels(Metadata(labels=["ant", "bee"]), 90)
    assert shown_names(choice.settings["labels"], 90)[:3] == ("ant", "bee", "2")
    assert choice.guess
    assert "2 names for 90 classes" in choice.reason


def find_classes(given, names):
    return class_names.find_classes(checked(Names, given, "classes"), names)


def test_classes_go_by_name_or_id():
    assert find_classes("Cat, cell_phone,2", NAMES_80) == [2, 15, 67]
    assert find_classes([16, "person"], NAMES_80) == [0, 16]
    assert find_classes(["1"], ["7", "3", "1"]) == [2]
    assert find_classes([1], ["7", "3", "1"]) == [1]


@pytest.mark.parametrize(
    ("wanted", "names", "message"),
    [
        ("persn", NAMES_80, "did you mean 'person'"),
        ("phone", NAMES_80, "'cell phone'"),
        ("80", NAMES_80, "no class '80'"),
        ([-1], NAMES_80, "no class '-1'"),
        ("cat", ["0", "1"], "--labels"),
        ("cat", ["face"], "it has face"),
        ([], NAMES_80, "empty"),
        ([1.5], NAMES_80, "give names or ids"),
    ],
)
def test_an_unknown_class_gets_advice(wanted, names, message):
    with pytest.raises(UsageError, match=message):
        find_classes(wanted, names)


@pytest.mark.parametrize(
    ("given", "advice"),
    [
        ("people", "did you mean 'person'?"),
        ("sofa", "did you mean 'couch'?"),
        ("cars", "did you mean 'car'?"),
        ("deer", "lists its classes."),
    ],
)
def test_a_class_is_suggested_only_if_it_is_likely_meant(given, advice):
    with pytest.raises(TercelError) as refusal:
        find_classes(given, coco.NAMES)
    assert str(refusal.value).endswith(advice)
