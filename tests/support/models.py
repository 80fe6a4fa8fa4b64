"""Writes a Graph as a .tflite file, and runs such files on LiteRT, the tests' oracle."""

import struct

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from flatbuffers import flexbuffers

from tercel.inference.formats.tflite.schema import enum_of_field, option_fields, options_table
from tercel.inference.graph import Graph

_RESOLVERS = {
    "reference": OpResolverType.BUILTIN_REF,
    "optimized": OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
    "default": OpResolverType.AUTO,  # XNNPACK
}
_LOWEST_VERSIONS = {"BROADCAST_TO": 2}


def to_tflite(graph, *, metadata=None, signature=None):
    """The bytes of a file that holds `graph`. `metadata` maps names to bytes.

    With a `signature` key the graph's names go into that signature, and otherwise onto tensors.
    """
    return pack(to_schema(graph, metadata=metadata, signature=signature))


def to_schema(graph, *, metadata=None, signature=None):
    """As `to_tflite`, but as the schema's mutable objects, to be changed and then packed."""
    model = schema.ModelT()
    model.version = 3
    model.buffers = [schema.BufferT()]
    model.operatorCodes, model.subgraphs, model.signatureDefs, model.metadata = [], [], [], []
    add_subgraph(model, graph, signature)
    for name, data in (metadata or {}).items():
        model.metadata.append(_make(schema.MetadataT, name=name, buffer=_add_buffer(model, data)))
    return model


def add_subgraph(model, graph, signature=None):
    """Append `graph` to a model from `to_schema`, and return its index."""
    index = {tensor: i for i, tensor in enumerate(graph.tensors())}
    names = {} if signature else {t: name for name, t in (graph.outputs | graph.inputs).items()}
    position = len(model.subgraphs)
    model.subgraphs.append(None)  # those that its operators call come after it
    model.subgraphs[position] = _make(
        schema.SubGraphT,
        tensors=[_tensor(model, tensor, names.get(tensor, tensor.name)) for tensor in index],
        inputs=[index[tensor] for tensor in graph.inputs.values()],
        outputs=[index[tensor] for tensor in graph.outputs.values()],
        operators=[_operator(model, node, index) for node in graph.nodes],
    )
    if signature:
        inputs, outputs = (
            [_make(schema.TensorMapT, name=name, tensorIndex=index[t]) for name, t in side.items()]
            for side in (graph.inputs, graph.outputs)
        )
        definition = _make(schema.SignatureDefT, inputs=inputs, outputs=outputs)
        definition.signatureKey, definition.subgraphIndex = signature, position
        model.signatureDefs.append(definition)
    return position


def pack(model, *, force_defaults=False):
    builder = flatbuffers.Builder(1024)
    builder.ForceDefaults(force_defaults)
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def unpack(content):
    return schema.ModelT.InitFromPackedBuf(content, 0)


def litert(content, kernels="reference", *, preserve=False):
    """An allocated interpreter. With `preserve`, `get_tensor` can read every tensor after a run."""
    interpreter = Interpreter(
        model_content=content,
        num_threads=1,
        experimental_op_resolver_type=_RESOLVERS[kernels],
        experimental_preserve_all_tensors=preserve,
    )
    interpreter.allocate_tensors()
    return interpreter


def invoke(interpreter, inputs):
    """Run on arrays in the file's order (a list, or a dict's values). Returns a list likewise."""
    arrays = list(inputs.values() if isinstance(inputs, dict) else inputs)
    pairs = list(zip(interpreter.get_input_details(), arrays, strict=True))
    if any(tuple(details["shape"]) != array.shape for details, array in pairs):
        for details, array in pairs:
            interpreter.resize_tensor_input(details["index"], array.shape)
        interpreter.allocate_tensors()
    for details, array in pairs:
        interpreter.set_tensor(details["index"], array)
    interpreter.invoke()
    return [
        interpreter.get_tensor(d["index"]) if all(d["shape"]) else np.zeros(d["shape"], d["dtype"])
        for d in interpreter.get_output_details()  # LiteRT cannot hand out an empty tensor
    ]


def run_litert(content, inputs, kernels="reference"):
    return invoke(litert(content, kernels), inputs)


def random_array(rng, shape, dtype):
    """Normal floats, any value of the narrow integers, and small values of the wide ones."""
    dtype = np.dtype(dtype)
    if dtype.kind == "f":
        return np.asarray(rng.standard_normal(shape), dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    limits = np.iinfo(dtype)
    low, high = (limits.min, limits.max) if dtype.itemsize <= 2 else (max(limits.min, -50), 50)
    return np.asarray(rng.integers(low, high, shape, dtype, endpoint=True))


def random_inputs(graph, seed=0):
    rng = np.random.default_rng(seed)
    return {name: random_array(rng, t.shape, t.dtype) for name, t in graph.inputs.items()}


def _make(kind, **fields):
    made = kind()
    for name, value in fields.items():
        assert hasattr(made, name), name
        setattr(made, name, value)
    return made


def _add_buffer(model, data):
    model.buffers.append(_make(schema.BufferT, data=np.frombuffer(data, np.uint8)))
    return len(model.buffers) - 1


def _tensor(model, tensor, name):
    written = _make(schema.TensorT, name=name, shape=list(tensor.shape), hasRank=True)
    written.type = getattr(schema.TensorType, tensor.dtype.name.upper())
    if tensor.shape_signature:
        written.shapeSignature = list(tensor.shape_signature)
    if tensor.data is not None:
        written.buffer = _add_buffer(model, tensor.data.tobytes())
    if quantization := tensor.quantization:
        written.quantization = _make(
            schema.QuantizationParametersT,
            scale=quantization.scales,
            zeroPoint=quantization.zero_points,
            quantizedDimension=quantization.axis,
        )
    return written


def _operator(model, node, index):
    code = getattr(schema.BuiltinOperator, node.op, schema.BuiltinOperator.CUSTOM)
    opcode = _make(schema.OperatorCodeT, builtinCode=code, deprecatedBuiltinCode=min(code, 127))
    opcode.version = _LOWEST_VERSIONS.get(node.op, 1)
    operator = _make(
        schema.OperatorT,
        opcodeIndex=len(model.operatorCodes),
        inputs=[index[tensor] for tensor in node.inputs],
        outputs=[index[tensor] for tensor in node.outputs],
    )
    model.operatorCodes.append(opcode)
    if code == schema.BuiltinOperator.CUSTOM:
        opcode.customCode = node.op
        operator.customOptions = np.frombuffer(_custom_options(node), np.uint8)
    elif table := options_table(node.op):
        called = {
            f"{name}_subgraph_index": add_subgraph(model, graph)
            for name, graph in node.options.items()
            if isinstance(graph, Graph)
        }
        options = getattr(schema, f"{table}T")()
        for field, name in option_fields(table).items():
            if (value := (node.options | called).get(field, ())) != ():
                enum = enum_of_field(field)
                value = getattr(getattr(schema, enum), value) if enum else value
                setattr(options, name[0].lower() + name[1:], value)
        union = "" if hasattr(schema.BuiltinOptions, table) else "2"
        kind = getattr(getattr(schema, f"BuiltinOptions{union}"), table)
        setattr(operator, f"builtinOptions{union}Type", kind)
        setattr(operator, f"builtinOptions{union}", options)
    return operator


def _custom_options(node):
    options = node.options
    if node.op == "Convolution2DTransposeBias":
        padding = {"SAME": 1, "VALID": 2}[options["padding"]]
        return struct.pack("<3i", padding, options["stride_w"], options["stride_h"])
    return bytes(flexbuffers.Dumps(options))
