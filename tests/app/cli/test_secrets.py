"""An address may be given to any command, in any place, and mistyped. Its password never shows."""

import pytest

from tercel.app.cli import main
from tercel.app.cli.parsing.secrets import conceal
from tests.support.clips import write_clip
from tests.support.runs import pipeline

COMMANDS = [
    "detect @ -m none.tflite",
    "detect a.mp4 @",
    "detect a.mp4 -m @",
    "detect a.mp4 -o @",
    "detect a.mp4 --output=@",
    "detect a.mp4 --fps @",
    "detect a.mp4 -m none.tflite --scene @",
    "batch @ --out results -m none.tflite",
    "batch a.mp4 --out @ -m none.tflite",
    "count @ --scene @",
    "serve @",
    "inspect @",
    "@",
]


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize(
    "form",
    [
        "rtsp://admin:hunter2/#@ x@{}/a.mp4",
        "http://admin:hunter2/#@ x@{}/a.mp4",
        "http://{}/a.mp4?password=hunter2",
        "rtps://admin:hunter2@{}/a.mp4",
        "rtsp:/admin:hunter2@{}/a.mp4",
        "admin:hunter2@{}/a.mp4",
    ],
)
def test_no_command_repeats_a_password(tmp_path, monkeypatch, capfd, dead_end, command, form):
    monkeypatch.chdir(tmp_path)
    write_clip("a.mp4", 1)
    address = form.format(dead_end.removeprefix("http://"))
    with pytest.raises(SystemExit) as ending:
        main([*(word.replace("@", address) for word in command.split()), "-v"])
    told = "".join(capfd.readouterr())
    assert ending.value.code in (1, 2)
    assert told
    assert "hunter2" not in told + str(list(tmp_path.rglob("*")))


def test_an_address_that_the_shell_split_is_not_quoted_in_part(capfd):
    with pytest.raises(SystemExit):
        main(["detect", "rtsp://admin:my", "hunter2@cam/live"])
    assert capfd.readouterr().err.endswith("put it in single quotes.\n")


def test_python_refuses_an_address_as_an_output(tmp_path):
    with pytest.raises(ValueError, match="outputs are files") as refusal:
        pipeline(write_clip(tmp_path / "a.mp4", 1), "rtsp://admin:hunter2@cam/a.mp4")
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    "command",
    [
        "run a.tflite --input tokens:0=ids@1.npy --shape keys=1x8 --out -",
        "detect a.mp4 -m hf://me/cats@v1/m.tflite -o 12:30@gate.jsonl",
        "detect 0 -mhttps://host/m.tflite?token=a --classes a,b",
        "inspect https://me:token@host:8443/models@1.0/m.tflite",
        "batch a --ray ray://head:10001 --out b",
    ],
)
def test_other_arguments_pass_unchanged(command):
    assert conceal(command.split()) == command.split()
