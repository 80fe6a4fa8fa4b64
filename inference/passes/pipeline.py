"""The passes that prepare a specialised graph for the native backend, in order.

Integer results stay exactly the same. A pass may alter the nodes of the graph that it is given.
"""

import logging

from tercel.inference.graph import Graph
from tercel.inference.passes.canonical import canonicalize
from tercel.inference.passes.focus import merge_focus
from tercel.inference.passes.fusion import fuse_epilogues, fuse_padding, fuse_silu
from tercel.inference.passes.slices import merge_channel_convolutions, rejoin_slices
from tercel.inference.passes.strips import run_in_strips
from tercel.inference.passes.tables import make_tables
from tercel.inference.passes.transposes import cancel_transposes

_log = logging.getLogger(__name__)

PASSES = (
    canonicalize,
    merge_focus,
    cancel_transposes,
    merge_channel_convolutions,
    rejoin_slices,
    fuse_padding,
    make_tables,
    fuse_silu,
    run_in_strips,
    fuse_epilogues,
)


def optimize(graph: Graph) -> Graph:
    for rewrite in PASSES:
        graph = rewrite(graph).pruned()
        _log.debug("%s leaves %d nodes", rewrite.__name__, len(graph.nodes))
    return graph
