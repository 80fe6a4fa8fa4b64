"""What a reader makes of a model file, whatever its format."""

from dataclasses import dataclass, field

from tercel.inference.graph import Graph


@dataclass(eq=False)
class Model:
    name: str  # for messages
    suffix: str  # the usual one for its format
    content: bytes = field(repr=False)  # one file that holds the whole model
    graph: Graph = field(repr=False)  # what a run computes
    signatures: dict[str, Graph] = field(repr=False)
    metadata: dict[str, bytes] = field(repr=False)
