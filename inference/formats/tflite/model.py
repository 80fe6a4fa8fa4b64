"""A whole model file: its graphs, signatures and metadata."""

import struct
from dataclasses import dataclass, field

from tercel.common.errors import ModelError
from tercel.inference.formats.model import Model
from tercel.inference.formats.tflite.flatbuffer import DamagedError, Flatbuffer, Table
from tercel.inference.formats.tflite.subgraphs import Subgraph, SubgraphReader, pick
from tercel.inference.formats.tflite.tensors import TensorReader
from tercel.inference.graph import Graph, Tensor
from tercel.inference.ops.registry import OPERATORS
from tercel.inference.ops.support import check_operators

# Field ids of Model, SignatureDef, and the (name, index) pairs of TensorMap and Metadata.
_OPCODES, _SUBGRAPHS, _BUFFERS, _METADATA, _SIGNATURES = 1, 2, 4, 6, 7
_INPUTS, _OUTPUTS, _KEY, _SUBGRAPH_INDEX = 0, 1, 2, 4
_NAME, _INDEX = range(2)


@dataclass(eq=False)
class TfliteModel(Model):
    """Its `graph` is the first subgraph, named by its signature if it has one."""

    # The same graphs as the file lists them, by signature. The first is also under None.
    subgraphs: dict[str | None, Subgraph] = field(repr=False)


def read_tflite(name: str, content: bytes) -> TfliteModel:
    try:
        return _parse(name, content)
    except (DamagedError, struct.error) as error:
        cause = error if isinstance(error, DamagedError) else "it points past its own end"
        raise ModelError(
            f"{name} is damaged or cut short ({cause}); download or export it again."
        ) from None


def _parse(name: str, content: bytes) -> TfliteModel:
    root = Flatbuffer(content).root()
    tensors = TensorReader(root.tables(_BUFFERS))
    reader = SubgraphReader(root.tables(_SUBGRAPHS), root.tables(_OPCODES), tensors)
    definitions = [
        (table.scalar(_SUBGRAPH_INDEX, "I"), table) for table in root.tables(_SIGNATURES)
    ]
    entries = sorted({0, *(index for index, _ in definitions)})
    # Checked first, since the tensors of an unsupported operator are often unsupported too.
    known = {op for op, entry in OPERATORS.items() if entry.is_tflite}
    check_operators((op for index in entries for op in reader.ops(index)), name, known)

    subgraphs = {index: reader.read(index) for index in entries}
    main = subgraphs[0]
    signatures = {table.text(_KEY): _signed(subgraphs[i], table) for i, table in definitions}
    default = next((table for index, table in definitions if index == 0), None)
    input_names, output_names = (
        _names_in(default, side, main) if default else {} for side in (_INPUTS, _OUTPUTS)
    )
    graph = Graph(main.nodes, _name(main.inputs, input_names), _name(main.outputs, output_names))

    metadata = {}
    for entry in root.tables(_METADATA):
        data = tensors.buffer(entry.scalar(_INDEX, "I"))
        root.file.spend(len(data))
        metadata[entry.text(_NAME)] = bytes(data)
    listed = {None: main} | {table.text(_KEY): subgraphs[i] for i, table in definitions}
    return TfliteModel(name, ".tflite", content, graph, signatures, metadata, listed)


def _names_in(signature: Table, side: int, subgraph: Subgraph) -> dict[str, Tensor]:
    return {
        entry.text(_NAME): pick(subgraph.tensors, entry.scalar(_INDEX, "I"), "tensor")
        for entry in signature.tables(side)
    }


def _signed(subgraph: Subgraph, signature: Table) -> Graph:
    """A subgraph under a signature's names, in the signature's order."""
    inputs, outputs = (_names_in(signature, side, subgraph) for side in (_INPUTS, _OUTPUTS))
    signature.file.spend(len(subgraph.tensors))
    computed = {tensor for node in subgraph.nodes for tensor in node.outputs}.union(subgraph.inputs)
    given = set(inputs.values())
    if (
        len(given) < len(inputs)
        or not given.issubset(subgraph.inputs)
        or any(tensor.data is None and tensor not in computed for tensor in outputs.values())
    ):
        raise DamagedError(f"signature {signature.text(_KEY)!r} does not fit its subgraph")
    return Graph(subgraph.nodes, inputs | _name(subgraph.inputs, inputs), outputs)


def _name(tensors: list[Tensor], signed: dict[str, Tensor]) -> dict[str, Tensor]:
    """Give each tensor its name in the signature, or else its own, made unique by its position."""
    aliases: dict[Tensor, list[str]] = {}
    for name, tensor in signed.items():
        aliases.setdefault(tensor, []).append(name)
    named: dict[str, Tensor] = {}
    for position, tensor in enumerate(tensors):
        if aliases.get(tensor):
            name = aliases[tensor].pop(0)
        else:
            name = tensor.name
            while not name or name in named or name in signed:
                name += f"_{position}"
        named[name] = tensor
    return named
