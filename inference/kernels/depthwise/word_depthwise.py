"""8-bit depthwise convolutions in 16 bits, for cores where converting the input to float is slow.

One load of input, widened once, serves two vectors of sums.
"""

from itertools import product

import numpy as np

from tercel.inference.kernels.codegen.tile import Fields, tile
from tercel.inference.kernels.conv.patch import block_loops, block_storer, list_patch
from tercel.inference.kernels.conv.specs import WordDepthwise
from tercel.inference.kernels.ir import Code, Value
from tercel.inference.kernels.simd import Isa


@tile
def convolve_block(
    code: Code, isa: Isa, spec: WordDepthwise, p: Fields, image: Value, y: Value, x: Value
) -> None:
    size, stride, lanes = spec.size, spec.stride, isa.lanes
    height, width = ((extent - 1) * stride + size for extent in spec.block)
    address_of = list_patch(p, image, y * stride - p.top, x * stride - p.left, height, width)
    store = block_storer(isa, spec, p, image, y, x)
    outputs = list(product(*map(range, spec.block)))
    pixels = list(product(range(height), range(width)))

    with code.loop(0, p.channels, 2 * lanes) as channel:
        packed = p.weights + channel * (8 + 2 * size * size)
        biases = code.load_many(packed, np.int32, lanes, 2)
        sums = {output: biases.copy() for output in outputs}
        weights: dict[int, Value] = {}

        # Pipelined: a pixel's address comes three turns early, its bytes two, and its words one.
        addresses, stored, words = [], [], []
        for turn in range(-3, len(pixels)):
            if turn + 3 < len(pixels):
                addresses.append(address_of(*pixels[turn + 3]))
            if 0 <= turn + 2 < len(pixels):
                stored.append(code.load(addresses[turn + 2] + channel, spec.dtype, 2 * lanes))
            if 0 <= turn + 1 < len(pixels):
                words.append(isa.in_order(isa.in_order(stored[turn + 1]).to(np.int16)))
            if turn < 0:
                continue
            row, column = pixels[turn]
            if column == 0 and size > 3:  # the registers cannot hold all the weights
                weights.clear()
            for output, totals in sums.items():
                tap_y, tap_x = row - output[0] * stride, column - output[1] * stride
                if not (0 <= tap_y < size and 0 <= tap_x < size):
                    continue
                tap = tap_y * size + tap_x
                if tap not in weights:
                    weights[tap] = code.load(packed + 4 * lanes * (4 + tap), np.int16, 2 * lanes)
                for v, half in enumerate((slice(lanes), slice(lanes, None))):
                    total = isa.dot(totals[v], words[turn][half], weights[tap][half])
                    totals[v] = isa.in_order(total)

        scales = code.load_many(packed + 8 * lanes, np.float32, lanes, 2)
        store(
            [t.to(np.float32) * scales[v] for ts in sums.values() for v, t in enumerate(ts)],
            channel,
        )


loops = block_loops(convolve_block)
