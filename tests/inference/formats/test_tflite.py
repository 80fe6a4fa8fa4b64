import itertools
import os
import struct
import subprocess
import sys

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

import tercel
from tercel.common.errors import ModelError
from tercel.inference.formats import read_model
from tercel.inference.formats.tflite.schema import options_table, read_options
from tercel.inference.ops.registry import OPERATORS
from tests.support.agreement import assert_close, constant, one_operator, run, variable
from tests.support.models import pack, random_inputs, run_litert, to_schema, to_tflite

IMAGE, WEIGHTS, BIAS, RESULT = range(4)


def convolution():
    weights = constant([3, 1, 1, 2], "int8", scale=[0.01, 0.02, 0.03])
    image = variable([1, 4, 4, 2], "int8")
    options = {"stride": (1, 2), "activation": "relu6", "scale": 0.05}
    return one_operator("CONV_2D", image, weights, [0.1, 0.2, 0.3], **options)[0]


def edited(edit, graph=None):
    model = to_schema(graph or convolution(), signature="main")
    edit(model, model.subgraphs[0])
    return pack(model)


def setting(path, value):
    """An edit of the subgraph, or of the model where `path` starts with "model"."""

    def edit(model, subgraph):
        *steps, last = path.split(".")
        target = subgraph
        for step in steps:
            if step == "model":
                target = model
            else:
                target = target[int(step)] if step.isdigit() else getattr(target, step)
        assert hasattr(target, last)
        setattr(target, last, value)

    return edit


def test_graph_metadata_and_options_are_read(tmp_path):
    content = to_tflite(convolution(), metadata={"notes": b"abc"}, signature="main")
    (tmp_path / "model.tflite").write_bytes(content)
    model = read_model(tmp_path / "model.tflite")
    assert (model.content, model.metadata) == (content, {"notes": b"abc"})
    assert list(model.signatures) == ["main"]
    assert (list(model.graph.inputs), list(model.graph.outputs)) == (["x0"], ["y0"])
    assert model.graph.nodes[0].options == {
        "padding": "SAME",
        "fused_activation_function": "RELU6",
        "stride_h": 1,
        "stride_w": 2,
        "dilation_h_factor": 1,
        "dilation_w_factor": 1,
        "quantized_bias_type": "FLOAT32",
    }
    weights = model.graph.nodes[0].inputs[1].data
    assert np.shares_memory(weights, np.frombuffer(model.content, np.uint8))
    assert not weights.flags.writeable


def test_reading_leaves_the_tflite_package_unimported(tmp_path):
    (tmp_path / "model.tflite").write_bytes(to_tflite(convolution()))
    script = (
        "import sys; from tercel.inference.formats import read_model;"
        "read_model('model.tflite'); sys.exit('tflite' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_absent_or_foreign_options_mean_the_defaults():
    graph, _ = one_operator("GATHER", variable([3, 2]), [1], axis=1)
    for kind in (schema.BuiltinOptions.NONE, schema.BuiltinOptions.PackOptions):
        content = edited(setting("operators.0.builtinOptionsType", kind), graph)
        assert read_model(content).graph.nodes[0].options == {"axis": 0, "batch_dims": 0}


def test_every_operator_with_a_table_has_readable_defaults():
    assert options_table("REDUCE_MAX") == "ReducerOptions"
    assert read_options("BATCH_MATMUL")["adj_x"] is False
    for op in OPERATORS:
        assert not any(str(value).startswith("number") for value in read_options(op).values())


def test_order_is_the_files_and_names_are_the_signatures():
    g = tercel.GraphBuilder()
    x = g.input("x", [2])
    graph = g.build(b=g.neg(x), a=g.abs(x))
    model = read_model(edited(lambda m, _: m.signatureDefs[0].outputs.reverse(), graph))
    assert list(model.graph.outputs) == ["b", "a"]
    assert model.graph.outputs["b"] is model.graph.nodes[0].output


def test_repeated_and_missing_names_stay_apart():
    g = tercel.GraphBuilder()
    x = g.input("x", [2])
    model = to_schema(g.build(a=g.neg(x), b=g.abs(x), c=g.exp(x)))
    for tensor, name in zip(model.subgraphs[0].tensors[1:], ["y", "y", None], strict=True):
        tensor.name = name
    assert list(read_model(pack(model)).graph.outputs) == ["y", "y_1", "_2"]


@pytest.mark.parametrize(
    "edit",
    [
        setting("model.operatorCodes.0.builtinCode", 0),  # old files have only the short code
        setting("operators.0.inputs", [IMAGE, WEIGHTS, BIAS, -1]),
        setting("tensors.1.quantization.zeroPoint", [0]),
        setting("tensors.2.quantization.quantizedDimension", 3),
        setting("tensors.0.quantization.quantizedDimension", 9),
        setting("tensors.3.shape", []),
        setting("tensors.0.shape", [-1, 4, 4, 2]),
    ],
)
def test_quirk_of_a_converter_changes_nothing(edit):
    inputs = random_inputs(convolution())
    assert_close(*run(edited(edit), inputs), *run(convolution(), inputs))


@pytest.mark.parametrize("padding", range(4))
def test_buffer_after_the_flatbuffer_at_any_alignment(padding):
    graph, _ = one_operator("ADD", variable([3]), [1.5, 2.5, 3.5])

    def move(model, _):
        model.buffers[1] = buffer = schema.BufferT()
        buffer.offset, buffer.size = 2000 + padding, 12

    content = edited(move, graph).ljust(2000 + padding) + struct.pack("<3f", 4, 5, 6)
    data = read_model(content).graph.nodes[0].inputs[1].data
    assert (data.tolist(), data.flags.aligned) == ([4, 5, 6], True)
    with pytest.raises(ModelError, match="past its own end"):
        read_model(content[:-1])


def test_four_bit_weights():
    values = np.random.default_rng(0).integers(-7, 8, (3, 6)).astype(np.int8)
    g = tercel.GraphBuilder()
    x = g.input("x", [2, 6], "int8", scale=0.1)
    graph = g.build(y=g.fully_connected(x, g.constant(values, scale=0.1), scale=0.2))

    def halve(model, subgraph):
        nibbles = values.view(np.uint8).reshape(-1, 2) & 15
        model.buffers[1].data = nibbles[:, 0] | nibbles[:, 1] << 4
        subgraph.tensors[1].type = schema.TensorType.INT4

    content, inputs = edited(halve, graph), random_inputs(graph)
    assert_close(read_model(content).graph.nodes[0].inputs[1].data, values)
    assert_close(*run(content, inputs), *run_litert(content, inputs), steps=1)


def sparse_model(dense, block):
    """DENSIFY of a matrix whose rows list their non-empty blocks."""
    rows, columns = dense.shape[0] // block[0], dense.shape[1] // block[1]
    blocks = dense.reshape(rows, block[0], columns, block[1]).swapaxes(1, 2)
    kept = blocks.any(axis=(2, 3))
    levels = [schema.DimensionMetadataT() for _ in range(4)]
    for level, size in zip(levels, [rows, 0, *block], strict=True):
        level.denseSize = size
    level = levels[1]
    level.format = schema.DimensionType.SPARSE_CSR
    level.arraySegmentsType, level.arraySegments = 1, schema.Int32VectorT()
    level.arraySegments.values = [0, *itertools.accumulate(kept.sum(1).tolist())]
    level.arrayIndicesType, level.arrayIndices = 3, schema.Uint8VectorT()
    level.arrayIndices.values = np.nonzero(kept)[1].tolist()

    model = to_schema(one_operator("DENSIFY", dense)[0])
    model.buffers[1].data = np.frombuffer(blocks[kept].tobytes(), np.uint8)
    model.subgraphs[0].tensors[0].sparsity = sparsity = schema.SparsityParametersT()
    sparsity.traversalOrder, sparsity.blockMap, sparsity.dimMetadata = [0, 1, 2, 3], [0, 1], levels
    return model


@pytest.mark.parametrize("block", [(1, 1), (1, 4), (2, 3)])
def test_sparse_blocks(block):
    rng = np.random.default_rng(0)
    dense = rng.standard_normal((6, 12), np.float32) * (rng.random((6, 12)) < 0.15)
    content = pack(sparse_model(dense, block))
    assert_close(*run(content, {}), dense, relative=0)
    assert_close(*run_litert(content, {}), dense, relative=0)


def test_sparse_index_out_of_range():
    model = sparse_model(np.eye(4, dtype=np.float32), (1, 1))
    model.subgraphs[0].tensors[0].sparsity.dimMetadata[1].arrayIndices.values[3] = 4
    with pytest.raises(ModelError, match="sparse layout"):
        read_model(pack(model))


def test_small_sparse_file_cannot_ask_for_all_memory():
    model = sparse_model(np.eye(4, dtype=np.float32), (1, 1))
    model.subgraphs[0].tensors[0].shape = [4, 2**30]
    with pytest.raises(ModelError, match="TERCEL_MEMORY_LIMIT_MB"):
        read_model(pack(model))


@pytest.mark.parametrize(
    ("path", "value", "cause"),
    [
        ("operators.0.inputs", [IMAGE, 9, BIAS], "no tensor 9"),
        ("operators.0.inputs", [IMAGE, -1, BIAS], "no tensor -1"),
        ("operators.0.inputs", [RESULT, WEIGHTS, BIAS], "before it has a value"),
        ("operators.0.outputs", [IMAGE], "gets its value twice"),
        ("operators.0.outputs", [BIAS], "gets its value twice"),
        ("operators.0.opcodeIndex", 1, "no operator code 1"),
        ("operators", [], "nothing computes"),
        ("outputs", [], "no outputs"),
        ("model.subgraphs", [], "no subgraph 0"),
        ("model.signatureDefs.0.inputs.0.tensorIndex", RESULT, "does not fit its subgraph"),
        ("tensors.1.buffer", 99, "no buffer 99"),
        ("tensors.1.shape", [3, 1, 1, 3], "holds 6 bytes"),
        ("tensors.0.shape", [1, -4, 4, 2], "has shape"),
        ("tensors.0.shape", [1] * 9, "over 8 axes"),
        ("tensors.0.shape", [1, 2**20, 2**20, 2], "TERCEL_MEMORY_LIMIT_MB"),
        ("tensors.0.type", schema.TensorType.STRING, "type STRING"),
        ("tensors.0.isVariable", True, "keeps state"),
        ("tensors.1.externalBuffer", 1, "another file"),
        ("tensors.1.quantization.detailsType", 2, "blockwise"),
        ("tensors.0.quantization.scale", [-1.0], "not a positive number"),
        ("tensors.1.quantization.scale", [1.0, np.nan, 1.0], "not a positive number"),
        ("tensors.0.quantization.zeroPoint", [128], "outside the range of int8"),
        ("tensors.1.quantization.zeroPoint", [0, 0], "3 scales and 2 zero points"),
        ("tensors.1.quantization.quantizedDimension", 3, "3 scales on axis 3"),
        ("tensors.1.quantization.quantizedDimension", -4, "3 scales on axis -4"),
        ("operators.0.builtinOptions.strideW", 0, "stride"),
    ],
)
def test_inconsistent_file_is_refused_with_its_cause(path, value, cause):
    with pytest.raises(ModelError, match=cause):
        tercel.load(edited(setting(path, value)))


def test_file_cut_anywhere_is_refused_or_unharmed():
    content = to_tflite(convolution())
    inputs, refusals = random_inputs(convolution()), 0
    for size in range(len(content)):
        try:
            graph = read_model(content[:size]).graph
        except ModelError:
            refusals += 1
        else:
            assert_close(*run(graph, inputs), *run(content, inputs))
    assert refusals > len(content) - 16


def test_file_that_repeats_one_object_endlessly_is_refused(monkeypatch):
    model, packed, original = to_schema(convolution()), {}, schema.TensorT.Pack
    monkeypatch.setattr(
        schema.TensorT,
        "Pack",
        lambda tensor, builder: (
            packed.get(tensor) or packed.setdefault(tensor, original(tensor, builder))
        ),
    )
    tensors = model.subgraphs[0].tensors
    tensors[0].name = "x" * 100_000
    tensors += tensors[:1] * 20_000
    with pytest.raises(ModelError, match="far more than it holds"):
        read_model(pack(model))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"\n\n<!DOCTYPE html>", "web page"),
        (b"PK\x03\x04 and so on", "zip archive"),
        (b"\x08\x01\x12\x07pytorch", "not in the ONNX or TFLite format"),
    ],
)
def test_other_kinds_of_file_are_named(tmp_path, content, cause):
    (tmp_path / "model.tflite").write_bytes(content)
    with pytest.raises(ModelError, match=f"model.tflite .*{cause}"):
        read_model(tmp_path / "model.tflite")


@pytest.mark.parametrize(
    ("name", "content", "advice"),
    [
        ("best.pt", b"PK\x03\x04", "`yolo export model=best.pt format=onnx`"),
        ("my best.PT", b"\x80\x02", "`yolo export model='my best.PT' format=onnx`"),
        ("best.tflite", b"PK\x03\x04" + bytes(26) + b"best/data.pkl", "renaming.*yolo export"),
        ("best.pt", b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        ("best.pt", b"<!DOCTYPE html>", "web page"),
        ("best.ort", b"\x14\0\0\0ORTM", "the .onnx file that it was made from"),
        ("best.keras", b"PK\x03\x04", "Keras.*TFLiteConverter"),
        ("best.xml", b"<?xml", "OpenVINO.*yolo export"),
        ("best.engine", b"ftrt", "TensorRT.*yolo export"),
        ("hands.task", b"\0\0PK\x03\x04", "MediaPipe bundle; unzip"),
    ],
)
def test_a_model_of_another_format_gets_its_way_here(tmp_path, monkeypatch, name, content, advice):
    monkeypatch.chdir(tmp_path)
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ModelError, match=advice):
        read_model(name)


def test_unreadable_paths(tmp_path):
    for path in (tmp_path, tmp_path / "absent.tflite"):
        with pytest.raises(ModelError, match="cannot read the model"):
            read_model(os.fspath(path))


@pytest.mark.parametrize(
    ("ops", "message"),
    [
        (["SVDF", "NEG", "Mystery"], "operators that Tercel lacks: Mystery, SVDF; export"),
        (["FlexErf", "SVDF", "NEG"], "FlexErf, SVDF;.*SELECT_TF_OPS"),
        (["edgetpu-custom-op", "NEG", "NEG"], "Edge TPU.*edgetpu_compiler"),
        (["NEG", "ethos-u", "NEG"], "Ethos-U.*Vela"),
        (["TABLE", "NEG", "NEG"], "an operator that Tercel lacks: TABLE"),
    ],
)
def test_missing_operators_are_all_listed_with_a_remedy(ops, message):
    g = tercel.GraphBuilder()
    graph = g.build(y=g.neg(g.neg(g.neg(g.input("x", [2])))))
    for node, op in zip(graph.nodes, ops, strict=True):
        node.op = op
    # What else is strange about such a file must not hide the real cause.
    with pytest.raises(ModelError, match=message):
        read_model(edited(setting("tensors.1.type", schema.TensorType.VARIANT), graph))
