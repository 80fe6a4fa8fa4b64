"""Files that are unusual, unsupported or damaged, and weights in a second file."""

import subprocess
import sys

import numpy as np
import onnx
import pytest

import tercel
from tercel.common.errors import ModelError
from tercel.inference.formats import read_model
from tests.support.onnx_zoo import onnx_model, random_inputs

LAYER = "(float[1,3,8,8] x) => (float[] y) { a = Conv(x, w_16x3x3x3, b_16)  y = Relu(a) }"


def result(source):
    return tercel.load(source, "reference").session().run(random_inputs(onnx_model(LAYER)))["y"]


def assert_same_layer(source):
    np.testing.assert_array_equal(result(source), result(onnx_model(LAYER).SerializeToString()))


def refusal(source):
    with pytest.raises(ModelError) as caught:
        read_model(source.SerializeToString() if isinstance(source, onnx.ModelProto) else source)
    return str(caught.value)


def test_the_onnx_package_is_not_imported(tmp_path):
    onnx.save(onnx_model(LAYER), tmp_path / "m.onnx")
    code = "import sys, tercel; tercel.load(sys.argv[1], 'reference'); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code, tmp_path / "m.onnx"], text=True)
    assert "google.protobuf" in modules.split()
    assert {"onnx", "onnxruntime"}.isdisjoint(modules.split())


def test_the_name_plays_no_part(tmp_path):
    (tmp_path / "m.tflite").write_bytes(onnx_model(LAYER).SerializeToString())
    assert read_model(tmp_path / "m.tflite").suffix == ".onnx"


def test_litert_s_interpreter_takes_only_its_own_format():
    with pytest.raises(ValueError, match=r"not a \.tflite file"):
        tercel.Interpreter(model_content=onnx_model(LAYER).SerializeToString())


def test_nodes_out_of_order_and_weights_listed_as_inputs():
    model = onnx_model(LAYER)
    model.graph.node.reverse()
    model.graph.input.append(onnx.helper.make_tensor_value_info("b_16", 1, [16]))
    assert_same_layer(model.SerializeToString())


def test_metadata_is_kept():
    model = onnx_model(LAYER)
    model.metadata_props.add(key="names", value="{0: 'café'}")
    assert read_model(model.SerializeToString()).metadata == {"names": "{0: 'café'}".encode()}


def test_every_unknown_operator_is_listed():
    model = onnx_model("""(float[2] x, bool c) => (float[] y) {
        a = Sinh(x)
        b = com.microsoft.Gelu(a)
        y = If(c) <
            then_branch = t () => (float[] d) { d = Cosh(b) },
            else_branch = e () => (float[] f) { f = Sinh(b) }> }""")
    assert "lacks: Cosh, Sinh, com.microsoft.Gelu; give the file as it was" in refusal(model)


def test_opsets(caplog):
    assert "opset 10; export it with opset 11 or later" in refusal(onnx_model(LAYER, 10))
    for opset in (11, onnx.defs.onnx_opset_version()):
        assert_same_layer(onnx_model(LAYER, opset).SerializeToString())
    assert not caplog.messages
    assert_same_layer(onnx_model(LAYER, 99).SerializeToString())
    assert "opset 99" in caplog.text


@pytest.mark.parametrize(
    ("node", "words"),
    [
        ("y = Relu<leak=0.1>(x)", "node 0 (Relu): its attribute 'leak' is unknown"),
        ("y = Softmax<axis=1.5>(x)", "'axis' is unknown, or of the wrong type"),
        ("y = Relu(x, x)", "it has 2 inputs"),
        ("y = Add(x)", "it lacks an input"),
        ("y = Concat(x, x)", "it lacks the attribute 'axis'"),
        ("y = Conv(x, w_4x5x1x1)", "its input does not have 1 groups"),
        ("y = Conv<strides=[0,1]>(x, w_4x3x1x1)", "its strides cannot be [0, 1]"),
        ("y = Add(x, b_5)", "shapes [1, 3, 8, 8] and [5] do not match"),
        ("y = Reshape(x, n)", "its shape depends on the values of an input"),
        ("y = Relu(z)", "'z' is read before it has a value"),
        ("z = Relu(y)  y = Relu(z)", "read each other in a circle"),
        ("y = Relu(x)  y = Neg(x)", "'y' gets its value twice"),
        ("y = Shape(x)", "its output 'y' is int64, and not float32"),
        ("s = Constant<value_ints=[99999,99999]>()  y = ConstantOfShape(s)", "over the limit"),
    ],
)
def test_a_node_that_means_nothing_known_is_refused(node, words):
    text = f"(float[1,3,8,8] x, int64[2] n) => (float[] y) {{ {node} }}"
    assert words in refusal(onnx_model(text))


def test_a_file_cut_short_at_any_length():
    content = onnx_model(LAYER).SerializeToString()
    for length in range(4, len(content), 7):
        assert "damaged or cut short" in refusal(content[:length])


def test_weights_must_fill_their_shape():
    model = onnx_model(LAYER)
    model.graph.initializer[0].dims[0] += 1
    assert "does not fit shape [17, 3, 3, 3]" in refusal(model)


@pytest.fixture
def two_files(tmp_path):
    """A model's path, and a function that changes where it says its weights are."""
    path = tmp_path / "models" / "m.onnx"
    path.parent.mkdir()
    onnx.save(onnx_model(LAYER), path, save_as_external_data=True, location="m.data")

    def point(key, value):
        model = onnx.load(path, load_external_data=False)
        (entry,) = (e for e in model.graph.initializer[0].external_data if e.key == key)
        entry.value = str(value)
        path.write_bytes(model.SerializeToString())

    return path, point


def test_weights_beside_the_model(two_files):
    path, _ = two_files
    assert path.stat().st_size < 1000
    assert_same_layer(path)
    assert_same_layer(read_model(path).content)
    assert "give the model's path" in refusal(path.read_bytes())
    path.with_name("m.data").unlink()
    assert "'m.data', which is not beside it" in refusal(path)


def test_a_cache_of_links_into_one_folder(two_files, tmp_path):
    for file in two_files[0].parent.iterdir():
        (tmp_path / "snapshot").mkdir(exist_ok=True)
        (tmp_path / "snapshot" / file.name).symlink_to(file)
    assert_same_layer(tmp_path / "snapshot" / "m.onnx")


def test_weights_come_only_from_the_model_s_folder(two_files, tmp_path):
    path, point = two_files
    outside = path.with_name("m.data").rename(tmp_path / "private")
    path.with_name("link").symlink_to(outside)
    for location in ("../private", outside, "link"):
        point("location", location)
        assert "outside its folder" in refusal(path)


@pytest.mark.parametrize(("key", "value"), [("offset", -1), ("length", 10**12), ("offset", "x")])
def test_a_place_outside_the_file_of_weights(two_files, key, value):
    path, point = two_files
    point(key, value)
    assert "damaged or cut short" in refusal(path)
