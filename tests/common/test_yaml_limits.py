"""The limits that recipes, scenes, configs and label files share."""

import math
from pathlib import Path

import pytest
import yaml

from tercel import TercelError
from tercel.app.serve.config.service import read_config
from tercel.common import yaml_values
from tercel.common.typed_files import parse_yaml
from tercel.models.labels.files import read_label_file
from tercel.models.recipe.files import read_recipe
from tercel.postprocess.scene.files import read_scene

LONG = "# a comment that makes the text long enough for the other parser\n" * 600


def parse(text):
    return parse_yaml(text, Path("a.yaml"))


def chain(first, further, levels):
    """Anchors, each of which has the one before in place of every @."""
    rest = [further.replace("@", f"*a{n}") for n in range(levels)]
    return "".join(f"a{n}: &a{n} {value}\n" for n, value in enumerate([first, *rest]))


def ring(points):
    turns = (2 * math.pi * n / points for n in range(points))
    return [[round(0.5 + 0.4 * f(turn), 4) for f in (math.cos, math.sin)] for turn in turns]


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "a.yaml").write_text(text)
        return tmp_path / "a.yaml"

    return save


@pytest.mark.parametrize("read", [read_recipe, read_scene, read_config, read_label_file])
@pytest.mark.parametrize(
    ("text", "words"),
    [
        (chain("[1]", "[@, @, @, @]", 12), "250,000 values at line 10, counting all that its"),
        (chain("{fps: 1}", "{<<: [@, @]}", 30), "250,000 values"),
        (chain("x" * 10_000, "[@, @]", 9), "4 MB of text"),
        (chain("x", "[@]", 200), "128 levels"),
        ("- " * 5000, "128 levels"),
        (LONG + "a: " + "[" * 200, "128 levels of nesting at line 601;"),
        ("a: &a [b, *a]", "an alias inside its own anchor"),
        ("a: &a {<<: *a}", "an alias inside its own anchor"),
    ],
    ids=["lists", "merges", "text", "chain", "blocks", "brackets", "loop", "merged loop"],
)
def test_every_kind_of_file_is_refused_past_a_limit(saved, read, text, words):
    with pytest.raises(TercelError, match=words):
        read(saved(text))


def test_the_limits_are_exact(monkeypatch):
    assert str(parse("[" * 128 + "]" * 128)).count("[") == 128
    with pytest.raises(TercelError, match="128 levels"):
        parse("[" * 129 + "]" * 129)
    monkeypatch.setattr(yaml_values, "MOST_VALUES", 7)
    assert parse("[&a [x, y], *a]") == [["x", "y"]] * 2
    with pytest.raises(TercelError, match="7 values"):
        parse("[&a [x, y], *a, z]")


@pytest.mark.parametrize("start", ["", LONG], ids=["short", "long"])
@pytest.mark.parametrize(
    "text",
    [
        "",
        "---\na: no\nb: 010\nc:\nd: !!int 3\n...\n",
        "a: &a {b: &b [1, 'two']}\nc: {<<: [*a], d: *b}\n&k e: *k\n",
        'a: |\n  x\n  y\nb: "caf\\u00e9"\nc: {source: rtsp://u:p@camera.example/a}\n',
    ],
)
def test_ordinary_yaml_reads_as_pyyaml_has_it(start, text):
    assert parse(start + text) == yaml.load(text, yaml.BaseLoader)


def test_a_colon_needs_no_space_before_a_bracket():
    assert parse("{gate:[1, 2], fps:}") == {"gate": ["1", "2"], "fps": ""}


@pytest.mark.parametrize("start", ["", LONG], ids=["short", "long"])
@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a: 1\na: 2", "a again"),
        ("a:\n\tb: 1", "a tab"),
        ("\n```yaml\na: 1\n```", "a ``` fence"),
        ("a: 1\nb: *c", "undefined alias"),
        ("a: &a 1\nb: &a 2", "name is taken"),
        ("a: 1\n[b]: 2", "as a key"),
        ("a: 1\n---\nb: 2", "a second document"),
    ],
)
def test_mistakes_are_told_with_their_line(start, text, words):
    with pytest.raises(TercelError, match=f"{words}.*correct line {602 if start else 2}"):
        parse(start + text)


def test_the_largest_scene_opens_and_a_larger_shape_does_not(saved):
    shapes = "".join(f"  s{n}: {ring(200)}\n" for n in range(100))
    scene = read_scene(saved(f"zones:\n{shapes}ignore:\n{shapes}"))
    assert sum(len(shape.points) for _, shape in scene.keyed_shapes()) == 40_000
    with pytest.raises(TercelError, match="66000 points; give at most 200"):
        read_scene(saved(f"zones: {{a: {ring(66_000)}}}"))


def test_a_hundred_cameras_may_each_merge_the_one_before(saved):
    first = f"{{source: demo, scene: {{zones: {{a: {{points: {ring(20)}}}}}}}}}"
    cameras = chain(first, "{<<: @, fps: 2}", 99).replace("\na", "\n  a")
    last = read_config(saved(f"cameras:\n  {cameras}")).cameras[99]
    assert (last.source, last.options.fps, last.options.scene.zones[0].name) == ("demo", 2, "a")


def test_a_config_lists_only_so_many_mistakes(saved):
    with pytest.raises(TercelError, match="at least 100 mistakes") as refusal:
        read_config(saved("".join(f"key{n}: 1\n" for n in range(5000))))
    assert str(refusal.value).count("\n") == 100
