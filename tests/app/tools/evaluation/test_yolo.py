"""Data sets in the YOLO format, as labelling and training tools write them."""

from pathlib import Path

import numpy as np
import pytest

from tercel.app.tools.evaluation.yolo import read_yolo
from tercel.common.errors import TercelError

NAMES = "names: [cat, dog]\n"
DOG = "1 0.5 0.4 0.2 0.4"
DOG_BOX = (0.4, 0.2, 0.2, 0.4)
USUAL = {"data.yaml": NAMES + "val: images/val", "images/val/a.jpg": "", "labels/val/a.txt": DOG}
LISTED = USUAL | {"data.yaml": NAMES + "val: val.txt"}


@pytest.fixture
def read(tmp_path, monkeypatch):
    """Writes files under pets/. No photo is opened before it is scored, so they may be empty."""
    monkeypatch.chdir(tmp_path)

    def read(files):
        for name, content in files.items():
            path = (tmp_path / "pets" / name).resolve()
            path.parent.mkdir(parents=True, exist_ok=True)
            text = isinstance(content, str) and content.replace("HERE", str(tmp_path))
            path.write_bytes(content if text is False else text.encode())
        return read_yolo(Path("pets", next(name for name in files if name.endswith(".yaml"))))

    return read


def assert_one_dog(found):
    ((image,), (dog,)) = found.images, found.objects
    assert found.file_of(image).is_file()
    assert [c.name for c in found.categories if c.id == dog.category_id] == ["dog"]
    np.testing.assert_allclose(dog.bbox, DOG_BOX)


@pytest.mark.parametrize(
    "settings",
    [
        "val: images/val/",
        "validation: ./images/val",
        "val: [images/val, images/val/../val]",
        "val: images/val/a.jpg",
        "val: images\\val",
        "val: ../images/val",
        "val: HERE/pets/images/val",
        "val: /content/drive/MyDrive/pets/images/val",
        "val: C:\\Users\\me\\pets\\images\\val",
        "path:\nval: images/val\ntrain: gone\ntest:\ndownload: raise SystemExit",
        "path: .\nval: images/val",
        "path: pets\nval: images/val",
        "path: ../datasets/pets\nval: images/val",
        "path: /content/pets\nval: images/val",
        "path: HERE/pets/images\nval: val",
    ],
)
def test_the_photos_are_found_wherever_the_file_was_written(read, settings):
    assert_one_dog(read(USUAL | {"data.yaml": NAMES + settings}))


@pytest.mark.parametrize(
    ("settings", "photo", "labels"),
    [
        ("val: ../valid/images", "valid/images/a.rf.1f.jpg", "valid/labels/a.rf.1f.txt"),
        ("val: ../valid/images", "../valid/images/a.png", "../valid/labels/a.txt"),
        ("val: pets-3/valid/images", "valid/images/a.JPG", "valid/labels/a.txt"),
        ("val: val", "val/a.jpg", "val/a.txt"),
        ("val: images", "images/a.jpg", "images/a.txt"),
        ("val: images", "images/[day]/images/a.jpg", "images/[day]/labels/a.txt"),
        ("path: zoo\nval: images", "../datasets/zoo/images/a.jpg", "../datasets/zoo/labels/a.txt"),
    ],
)
def test_other_layouts(read, settings, photo, labels):
    assert_one_dog(read({"data.yaml": NAMES + settings, photo: "", labels: DOG}))


@pytest.mark.parametrize(
    "line",
    [
        "./images/val/a.jpg",
        "data/images/val/a.jpg",
        "pets/images/val/a.jpg",
        "D:\\images\\val\\a.jpg",
    ],
)
def test_a_list_of_photos(read, line):
    assert_one_dog(read(LISTED | {"val.txt": f"\ufeff{line} \r\n\r\n", "images/val/b.jpg": ""}))


def test_a_linked_folder_has_its_labels_beside_its_target(read, tmp_path):
    read(USUAL)
    (tmp_path / "pets/chosen").symlink_to("images/val")
    assert_one_dog(read({"data.yaml": NAMES + "val: chosen"}))


def test_hidden_and_other_files_are_no_photos(read):
    others = ["._a.jpg", ".ipynb_checkpoints/a.jpg", "Thumbs.db", "a.npy", "old.jpg/notes"]
    assert_one_dog(read(USUAL | {f"images/val/{name}": "" for name in others}))


@pytest.mark.parametrize(
    "names",
    [
        "nc: 2\nnames: ['cat', 'dog']",
        "names:\n- no\n- dog",
        "names:\n  1: dog\n  0: cat",
        "nc: '2'\nnames: {'1': dog, '7': cat}",
        "names: [dog, dog]",
    ],
)
def test_names_as_a_list_or_by_id(read, names):
    text = f"\ufeffval: images/val\n{names}\n".replace("\n", "\r\n")
    assert_one_dog(read(USUAL | {"data.yaml": text}))


@pytest.mark.parametrize(
    "labels",
    [
        f"\ufeff{DOG} \r\n\r\n",
        f"{DOG}\n{DOG}0",
        "1.0\t5e-1  .4 0.2 0.4",
        "1 0.4 0.3 0.5 0.2 0.6 0.6",
        "1 0.5 0.2 0.6 0.4 0.5 0.6 0.4 0.4",
    ],
)
def test_label_lines(read, labels):
    assert_one_dog(read(USUAL | {"labels/val/a.txt": labels}))


def test_key_points_are_not_taken_for_a_polygon(read):
    files = {"data.yaml": USUAL["data.yaml"] + "\nkpt_shape: [2, 3]"}
    assert_one_dog(read(USUAL | files | {"labels/val/a.txt": f"{DOG} 0.1 0.1 2 0 0 0"}))
    with pytest.raises(TercelError, match="6 for the key points"):
        read(USUAL | files | {"labels/val/a.txt": f"{DOG} 0.1 0.1"})


def test_a_missing_or_empty_label_file_means_no_object(read, caplog):
    found = read(USUAL | {"images/val/b.jpg": "", "images/val/c.jpg": "", "labels/val/c.txt": "\n"})
    assert (len(found.images), len(found.objects)) == (3, 1)
    assert "No label file for 1 photo of 3" in caplog.text


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ("2 0.5 0.5 0.1 0.1", "the class 2, which names lacks"),
        ("0.5 0.5 0.5 0.1 0.1", "the class 0.5"),
        ("dog 0.5 0.5 0.1 0.1", "'dog'; write only numbers"),
        ("1 0,5 0,5 0,1 0,1", "a point for decimals"),
        ("1 nan 0.5 0.1 0.1", "'nan'"),
        ("1 320 240 50 50", "320; write fractions"),
        ("1 0.5 0.5 -0.001 0.1", "a negative width"),
        ("1 0.5 0.5 0.1 0.1 0.93", "5 numbers after the class.*no score"),
        ("1", "0 numbers"),
    ],
)
def test_a_wrong_line_is_named(read, labels, message):
    with pytest.raises(TercelError, match=f"^Line 3 of pets/labels/val/a.txt has .*{message}"):
        read(USUAL | {"labels/val/a.txt": f"{DOG}\n\n{labels}"})


def test_the_faulty_files_are_listed_together(read):
    files = {"images/val/b.jpg": "", "labels/val/b.txt": DOG.encode("utf-16")}
    with pytest.raises(TercelError, match=r"(?s)2 label files.*a\.txt.*b\.txt is not UTF-8"):
        read(USUAL | files | {"labels/val/a.txt": "x"})


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"data.yaml": "- a"}, "val does not name the photos"),
        ({"data.yaml": NAMES + "train: images/val\nval:"}, "val does not name the photos"),
        ({"data.yaml": NAMES + "val: ../valid/images"}, "valid/images does not exist"),
        ({"data.yaml": NAMES + "val: labels"}, "pets/labels has no photos"),
        ({"data.yaml": NAMES + "val: images/val\npath: [a]"}, "path is not one folder"),
        ({"data.yaml": NAMES + "val: images/val\nnc: 3"}, "nc is 3, but names has 2"),
        ({"data.yaml": NAMES + "val: images/val\nkpt_shape: 17"}, "kpt_shape is not"),
        ({"data.yaml": "val: images/val\nnames: cat, dog"}, "names is not a list"),
        ({"data.yaml": "val: images/val\nnames: {cat: 0}"}, "names.cat is not"),
        ({"data.yaml": "val: images/val\nnc: 1e12"}, "names is not a list"),
        (LISTED | {"val.txt": "./images/val/a.jpg\n./b.jpg"}, "Line 2 of pets/val.txt"),
        ({"data.yaml": NAMES + "val: b/images", "b/images/b.jpg": ""}, "at pets/b/labels/b.txt"),
        ({"labels/val/a.txt": ""}, "Every label file"),
    ],
)
def test_a_data_set_that_cannot_be_scored_is_refused(read, files, message):
    with pytest.raises(TercelError, match=message):
        read(USUAL | files)
