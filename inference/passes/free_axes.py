"""Example sizes for the axes that are chosen at run time.

Converters write such an axis as 1, which is too small for a window without padding, for example.
"""

from contextlib import suppress

from tercel.common.errors import TercelError
from tercel.inference.graph import Graph, Shape, Tensor
from tercel.inference.passes.specialize import specialize

_TRIAL_EXTENTS = (32, 64, 128, 224, 256, 512)


def has_free_axes(graph: Graph) -> bool:
    return any(-1 in (tensor.shape_signature or ()) for tensor in graph.inputs.values())


def example_shapes(graph: Graph) -> dict[str, Shape]:
    """The graph's own input shapes, unless it cannot run on them and can on larger ones."""
    own = {name: tensor.shape for name, tensor in graph.inputs.items()}
    if not has_free_axes(graph):
        return own
    larger = (
        {name: enlarged(tensor, extent, first) for name, tensor in graph.inputs.items()}
        for first in (1, 0)  # the first axis is usually the batch, so it grows last
        for extent in _TRIAL_EXTENTS
    )
    for shapes in (own, *(trial for trial in larger if trial != own)):
        with suppress(TercelError, MemoryError):
            specialize(graph, shapes)
            return shapes
    return own


def enlarged(tensor: Tensor, extent: int, first_axis: int) -> Shape:
    """The tensor's shape with each free axis, from `first_axis` on, at `extent`."""
    free = {axis for axis, n in enumerate(tensor.shape_signature or ()) if n < 0}
    return tuple(
        extent if axis in free and axis >= first_axis else n for axis, n in enumerate(tensor.shape)
    )
