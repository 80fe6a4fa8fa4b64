"""Which files a job takes, and where their outputs go."""

import os
from pathlib import Path

import pytest

from tercel.app.batch.inputs import find_inputs, refuse_clashes
from tercel.common.errors import TercelError, UsageError


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def touch(*paths):
    for path in map(Path, paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()


def find(*arguments, out="out"):
    return find_inputs(map(Path, arguments), Path(out))


def names(*arguments, **keywords):
    return [item.source for item in find(*arguments, **keywords)]


def test_folders_are_mirrored_under_their_own_names():
    touch("x/cardA/DCIM/0001.AVI", "cardB/DCIM/0001.AVI", "cardB/DCIM/0001.JPG", "y/lone.mp4")
    assert [item.output("jsonl") for item in find("x/cardA/", "cardB", "y/lone.mp4")] == [
        "cardA/DCIM/0001.AVI.jsonl",
        "cardB/DCIM/0001.AVI.jsonl",
        "cardB/DCIM/0001.JPG.jsonl",
        "lone.mp4.jsonl",
    ]


def test_a_name_does_not_depend_on_how_the_path_is_spelt(monkeypatch, tmp_path):
    touch("card/sub/a.mp4")
    monkeypatch.chdir("card/sub")
    assert names("..", tmp_path / "card", "../../card", out="/nowhere") == ["card/sub/a.mp4"]
    assert names(".", out="/nowhere") == ["sub/a.mp4"]


def test_what_is_not_media_is_skipped(caplog):
    caplog.set_level("INFO", "tercel")
    touch("c/a.mp4", "c/._a.mp4", "c/.Trashes/b.mp4", "c/notes.txt", "c/a.THM", "c/@eaDir/t.jpg")
    touch("c/recording")
    os.mkfifo("c/pipe.mp4")
    assert names("c") == ["c/a.mp4"]
    assert "a pipe or device" in caplog.text
    assert names("c/a.mp4", "c/notes.txt", "c/pipe.mp4", "c/recording") == ["a.mp4", "recording"]


def test_no_output_folder_is_read():
    touch("c/a.mp4", "c/out/c/a.mp4.mp4", "c/older/.tercel/job.json", "c/older/c/a.mp4.mp4")
    Path("c/link").symlink_to("out/c")
    Path("c/link.mp4").symlink_to("out/c/a.mp4.mp4")
    assert names("c", out="c/out") == ["c/a.mp4"]
    assert names("c/a.mp4", "c/out", out="c/out") == ["a.mp4"]
    with pytest.raises(UsageError, match="inside the output folder"):
        find("c", out=".")


def test_links_are_followed_but_not_in_circles():
    touch("c/d/a.mp4", "elsewhere/b.mp4")
    Path("c/d/up").symlink_to("..")
    Path("c/more").symlink_to("../elsewhere")
    Path("c/gone.mp4").symlink_to("nothing")
    assert [(item.source, bool(item.fault)) for item in find("c")] == [
        ("c/d/a.mp4", False),
        ("c/gone.mp4", True),
        ("c/more/b.mp4", False),
    ]


@pytest.mark.parametrize(
    ("files", "arguments"),
    [
        (["a/x.mp4", "b/x.mp4"], ["a/x.mp4", "b/x.mp4"]),
        (["a/DCIM/1.avi", "b/DCIM/1.avi"], ["a/DCIM", "b/DCIM"]),
        (["c/a.mp4", "c/a.mp4.csv/b.mp4"], ["c"]),
        (["report.html/a.mp4"], ["report.html"]),
        (["summary"], ["summary"]),
    ],
)
def test_a_clash_is_refused(files, arguments):
    touch(*files)
    with pytest.raises(UsageError, match="would both write"):
        find(*arguments)


def test_case_matters_only_where_the_disk_ignores_it():
    touch("a/x.mp4", "b/X.MP4")
    inputs = find("a/x.mp4", "b/X.MP4")
    with pytest.raises(UsageError, match="would both write"):
        refuse_clashes(inputs, ignore_case=True)


def test_the_longest_names_get_outputs_of_their_own():
    touch(*(f"c/{'я' * 125}{end}.mp4" for end in "ab"))
    outputs = [item.output("jsonl") for item in find("c")]
    touch(*outputs)
    assert len(set(outputs)) == 2


@pytest.mark.parametrize(("argument", "words"), [("no", "does not exist"), ("c", "no videos")])
def test_nothing_to_do_is_an_error(argument, words):
    touch("c/notes.txt")
    with pytest.raises(TercelError, match=words):
        find(argument)
