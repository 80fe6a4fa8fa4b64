"""A tiny model for each operator, so that those which the corpus lacks are fuzzed too."""

from contextlib import suppress
from functools import cache

from tercel import TercelError
from tercel.inference.ops.binary import COMPARISONS, ELEMENTWISE_BINARY
from tercel.inference.ops.registry import OPERATORS
from tercel.inference.ops.unary import ELEMENTWISE_UNARY
from tests.support import nested
from tests.support.agreement import constant, one_operator, scaled, variable

SAME_SCALE = ("MAXIMUM", "MINIMUM", *COMPARISONS)


def cases(dtype):
    """(op, operands, keywords) for activations of `dtype`, whether or not the op takes them."""
    x, scalar, out = variable([2, 4, 6, 4], dtype), variable([], dtype), scaled(dtype, 11.0)
    ids, row = [[0, 1], [1, 0]], variable([4], dtype)

    def weights(*shape):
        kind = "int8" if dtype == "int16" else dtype
        return constant(shape, kind, **scaled(kind, 1.0))

    unary = sorted(ELEMENTWISE_UNARY | {"SOFTMAX", "LOG_SOFTMAX"})
    yield from ((op, [x], out) for op in unary if OPERATORS[op].is_tflite)
    for op in sorted(ELEMENTWISE_BINARY):
        yield op, [x, row], {} if op in SAME_SCALE else out
    for op in (
        *(
            "AVERAGE_POOL_2D",
            "MAX_POOL_2D",
            "L2_POOL_2D",
            "L2_NORMALIZATION",
            "DEQUANTIZE",
            "WHERE",
        ),
        *("LOCAL_RESPONSE_NORMALIZATION", "FAKE_QUANT", "SHAPE", "RANK", "ZEROS_LIKE", "UNPACK"),
        *("MATRIX_DIAG", "SQUEEZE"),
    ):
        yield op, [x], {}
    for op in (
        *("MEAN", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_ANY", "REDUCE_ALL", "ARG_MAX", "ARG_MIN"),
        *("CUMSUM", "TOPK_V2", "EXPAND_DIMS", "REVERSE_V2", "GATHER", "GATHER_ND"),
    ):
        yield op, [x, [1]], {}
    for op in ("MAX", "MIN", "PROD", "SUM"):
        yield f"UNSORTED_SEGMENT_{op}", [x, [2, 0], 3], {}
    yield from ((op, [x, [1, 2]], out) for op in ("SUM", "REDUCE_PROD"))
    yield from ((op, [x, [7, 3]], {}) for op in ("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"))
    yield from ((op, [x, ids * 2], {}) for op in ("PAD", "MIRROR_PAD"))
    yield from ((op, [x, x], {}) for op in ("ADD_N", "CONCATENATION", "PACK"))
    yield from ((op, [variable([2, 4, 6, 4], "bool"), x, x], {}) for op in ("SELECT", "SELECT_V2"))
    yield from ((op, [x], {"block_size": 2}) for op in ("SPACE_TO_DEPTH", "DEPTH_TO_SPACE"))
    yield from (
        (op, [x, [1, 2], [[0, 0], [1, 1]]], {}) for op in ("SPACE_TO_BATCH_ND", "BATCH_TO_SPACE_ND")
    )
    yield from ((op, [x], {"dtype": "uint8"}) for op in ("CAST", "BITCAST"))
    yield "QUANTIZE", [x], {"scale": 0.1}
    yield "PADV2", [x, ids * 2, constant([], dtype, **x.quantization)], {}
    yield "RESHAPE", [x, [-1, 8]], {}
    yield "TRANSPOSE", [x, [0, 3, 1, 2]], {}
    yield "TILE", [x, [1, 2, 1, 3]], {}
    yield "BROADCAST_TO", [row, [3, 2, 4]], {}
    yield "SLICE", [x, [0, 1, 2, 0], [-1, 2, 3, 2]], {}
    yield "STRIDED_SLICE", [x, [1, 3, 0], [2, 0, 6], [1, -1, 2]], {"shrink_axis_mask": 1}
    yield "SPLIT", [3, x], {"num_splits": 2}
    yield "SPLIT_V", [x, [1, -1], 2], {}
    yield "EMBEDDING_LOOKUP", [[1, 0], x], {}
    yield "SCATTER_ND", [ids, variable([2, 3], dtype), [2, 2, 3]], {}
    yield "SPARSE_TO_DENSE", [ids, [2, 3], scalar, scalar], {}
    yield "DYNAMIC_UPDATE_SLICE", [row, variable([2], dtype), [1]], {}
    yield "REVERSE_SEQUENCE", [x, [2, 3]], {"seq_dim": 1}
    yield "SEGMENT_SUM", [x, [0, 1]], {}
    yield "MATRIX_SET_DIAG", [x, variable([2, 4, 4], dtype)], {}
    yield "UNIQUE", [row], {}
    yield "DENSIFY", [constant([2, 3], dtype)], {}
    yield "BUCKETIZE", [x], {"boundaries": [0.0, 1.0]}
    yield "FILL", [[2, 3], scalar], {}
    yield "RANGE", [scalar, 90, 7], {}
    yield "ONE_HOT", [ids, 3, scalar, scalar], {}
    yield "BROADCAST_ARGS", [[2, 1], variable([1], dtype)], {}
    yield "CONV_2D", [x, weights(6, 3, 3, 4), [0.5] * 6], out
    yield "CONV_2D", [x, weights(6, 1, 2, 2), [0.5] * 6], out | {"stride": 2}
    yield "DEPTHWISE_CONV_2D", [x, weights(1, 3, 3, 4), [0.5] * 4], out
    yield "TRANSPOSE_CONV", [[2, 8, 12, 3], weights(3, 3, 3, 4), x], out | {"stride": 2}
    yield "Convolution2DTransposeBias", [x, weights(3, 2, 2, 4), [0.5] * 3], {"stride": 2}
    yield "CONV_3D", [variable([1, 2, 3, 4, 2], dtype), weights(1, 2, 2, 2, 3)], {}
    yield "FULLY_CONNECTED", [x, weights(5, 8), [0.5] * 5], out
    yield "BATCH_MATMUL", [x, variable([4, 4, 3], dtype)], out
    boxes = [variable([9, 4], dtype), variable([9], dtype), 4, 0.5, 0.0]
    yield "NON_MAX_SUPPRESSION_V4", boxes, {}
    yield "NON_MAX_SUPPRESSION_V5", [*boxes, 0.5], {}
    heads = [variable([1, 9, 4], dtype), variable([1, 9, 3], dtype), constant([9, 4])]
    for regular in (False, True):
        yield "TFLite_Detection_PostProcess", heads, {"num_classes": 2, "use_regular_nms": regular}


@cache
def zoo():
    graphs = [nested.recurrence(), nested.choice(), nested.root_mean_square_norm()]
    for dtype in ("float32", "int8", "uint8", "int16", "int32", "bool"):
        for op, operands, keywords in cases(dtype):
            with suppress(TercelError):
                graphs.append(one_operator(op, *operands, **keywords)[0])
    return graphs
