"""The contract between plans and kernels: each kernel's variants and its parameters.

A spec says what is fixed when a kernel is compiled. Shapes are parameters, so one kernel serves
many layers. Every kernel is `int32 kernel(params, begin, end, scratch)`: it does the units of work
in [begin, end) and returns 0, or a fault. Steps and pitches are in bytes. A kernel may read up to
`SLACK` bytes past a tensor, but stores only to its own elements.
"""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from tercel.inference.kernels.simd.portable import Operands, Tile

SLACK = 512

Address = Any  # an array while planning, or 0 for none; an integer inside a kernel


@dataclass(frozen=True)
class Spec:
    module: ClassVar[str]  # the file in this package whose `loops` is the kernel
    Params: ClassVar[type]

    @property
    def name(self) -> str:
        return "_".join([self.module, *(str(part) for part in vars(self).values() if part)])


class ProductParams(NamedTuple):
    """A unit is an output pixel. A matrix product is an image one row high."""

    input: Address
    image_step: int
    row_step: int
    pixel_step: int
    height: int
    width: int
    channels: int
    output: Address
    output_step: int
    output_height: int
    output_width: int
    output_channels: int
    wanted: Address  # a byte per output pixel; pixels with 0 are skipped
    band: int  # output pixels done together: whole rows, or part of one

    # Staging copies a band's input into lines of scratch, padded and ready to multiply.
    line_pitch: int  # 0 if the input is read where it is
    staged_pixel: int
    stride_y: int
    stride_x: int
    reach_y: int
    reach_x: int
    top: int
    left: int
    blank: int  # a staged zero
    flip: int  # XORed with input bytes to give them the operand's signedness

    # A window's address plus each of `offsets` is one step of the sum.
    window_row_step: int
    window_pixel_step: int
    offsets: Address  # int32
    steps: int
    exact_steps: int  # 16-bit sums move to float64 after this many
    weights: Address
    weights_image_step: int
    block_channels: int
    block_bytes: int
    block_input_step: int  # depthwise blocks read their own channels

    # Weights that are not centred on zero add row_factor * (the sum of the window).
    row_factor: int
    segment_steps: int
    segment_length: int
    ranges: Address  # dynamic range: a float32 scale and an int32 zero point per image or pixel
    range_step: int  # per pixel

    zero_point: int  # these three count from the lowest value of an 8-bit type
    low: int
    high: int
    output_flip: int
    table: Address
    minimum: float
    maximum: float
    alpha: float
    residual: Address
    residual_step: int
    residual_minimum: float
    residual_maximum: float


def list_bytes(band: int) -> int:
    """The size of each of a band's three int64 lists, with room for a ragged last tile."""
    return (band + 15) // 8 * 64


# A block of packed weights has one column per output channel. It starts with rows of 32 bits:
START_ROW = 0  # the sums' initial value; for dynamic range, minus the column's sum
SCALE_ROW = 1
BIAS_ROW = 2  # float32 for dynamic range; for 16 bits float64, which takes two rows
HEADER_ROWS = 4  # and then come the weights, as [step][column][group]


@dataclass(frozen=True)
class Product(Spec):
    module = "product"
    Params = ProductParams

    scheme: str  # the value of a `Scheme`
    operands: Operands
    tile: Tile
    depthwise: bool = False
    activation: str = ""

    @property
    def name(self) -> str:
        kind = "depthwise" if self.depthwise else "conv"
        return "_".join(filter(None, [kind, self.scheme, self.tile.name, self.activation.lower()]))


class PatchParams(NamedTuple):
    """A unit is a block of output pixels. Fields from `zero_point` on are as for a product."""

    input: Address
    image_step: int
    row_step: int
    pixel_step: int
    height: int
    width: int
    channels: int
    top: int
    left: int
    dilation: int
    blank_pixel: Address
    input_zero: int
    output: Address
    output_step: int
    output_height: int
    output_width: int
    output_channels: int

    block_height: int
    block_width: int
    blocks_down: int
    blocks_across: int
    weights: Address

    # Only for Winograd's method, whose weights are [panel][point][step][column][group].
    points: int
    batch: int  # blocks done together
    input_pitch: int  # in scratch, from one block to the next
    input_plane: int  # and from one point to the next
    sum_plane: int
    headers: Address  # as for a product with one vector of columns
    steps: int
    panel_channels: int
    panel_bytes: int

    zero_point: int
    low: int
    high: int
    output_flip: int
    table: Address
    minimum: float
    maximum: float
    alpha: float
    residual: Address
    residual_step: int
    residual_minimum: float
    residual_maximum: float


@dataclass(frozen=True)
class Winograd(Spec):
    module = "winograd"
    Params = PatchParams

    scheme: str
    dtype: str  # of the input
    operands: Operands
    tile: Tile
    side: int
    activation: str = ""

    @property
    def block(self) -> tuple[int, int]:
        return self.side, self.side

    @property
    def name(self) -> str:
        parts = f"winograd{self.side}", self.scheme, self.tile.name, self.activation.lower()
        return "_".join(filter(None, parts))


@dataclass(frozen=True)
class Depthwise(Spec):
    module = "depthwise"
    Params = PatchParams

    scheme: str
    dtype: str  # of the input
    size: int
    stride: int
    block: tuple[int, int]
    activation: str = ""

    @property
    def name(self) -> str:
        kind, block = f"depthwise{self.size}s{self.stride}", "{}x{}".format(*self.block)
        return "_".join(filter(None, [kind, self.scheme, block, self.activation.lower()]))


class PackParams(NamedTuple):
    """Packs weights that change on every run. A unit is a block of one matrix."""

    input: Address
    matrix_step: int
    column_step: int
    depth_step: int
    columns: int
    depth: int
    padded_depth: int
    shift: int  # taken from each weight
    blank: int  # the staged zero point of the other operand
    headers: Address  # one per block, as if all weights were 0
    blocks: int
    block_bytes: int
    output: Address


@dataclass(frozen=True)
class Pack(Spec):
    module = "pack"
    Params = PackParams

    dtype: str
    operands: Operands
    vectors: int

    @property
    def name(self) -> str:
        return f"pack_{self.dtype}_{self.vectors}v"


class MapParams(NamedTuple):
    """A unit is an element of [outer axes, rows, columns]."""

    first: Address
    second: Address
    output: Address
    outer: Address  # int64 rows of extent, first step, second step, output step; innermost first
    outer_axes: int
    rows: int
    first_row: int
    second_row: int
    output_row: int
    columns: int
    first_column: int
    second_column: int
    output_column: int
    table: Address = 0
    first_zero: int = 0
    second_zero: int = 0
    first_scale: float = 1.0
    second_scale: float = 1.0
    zero_point: int = 0
    low: int = 0
    high: int = 0
    minimum: float = float("-inf")
    maximum: float = float("inf")
    alpha: float = 0.0


@dataclass(frozen=True)
class Map(Spec):
    module = "map"
    Params = MapParams

    op: str  # an operator, or a way to move elements: COPY, SCATTER or TURN
    inputs: tuple[str, ...]
    output: str
    repeated: tuple[bool, ...] = ()  # for each input, whether one value serves a whole row

    @property
    def name(self) -> str:
        return "_".join(dict.fromkeys([self.op.lower(), *self.inputs, self.output]))


def turn_side(itemsize: int) -> int:
    """The side of the squares that TURN transposes: a line is 128 bits, which every CPU has."""
    return 16 // itemsize


class PoolParams(NamedTuple):
    """A unit is an output pixel."""

    input: Address
    image_step: int
    row_step: int
    pixel_step: int
    height: int
    width: int
    channels: int
    output: Address
    output_step: int
    output_height: int
    output_width: int
    size_y: int
    size_x: int
    stride_y: int = 1
    stride_x: int = 1
    top: int = 0
    left: int = 0
    input_zero: int = 0
    multiplier: float = 1.0
    zero_point: int = 0
    low: int = 0
    high: int = 0
    minimum: float = float("-inf")
    maximum: float = float("inf")


@dataclass(frozen=True)
class Pool(Spec):
    module = "pool"
    Params = PoolParams

    kind: str  # max, average, or sum (times a multiplier)
    dtype: str


class ResizeParams(NamedTuple):
    """A unit is an output row."""

    input: Address
    image_step: int
    channels: int
    output: Address
    output_step: int
    output_height: int
    output_width: int
    row_taps: Address  # each an int64 offset, a second one, and that one's float32 weight
    column_taps: Address


TAP_BYTES = 24


@dataclass(frozen=True)
class Resize(Spec):
    module = "resize"
    Params = ResizeParams

    dtype: str


class RowsParams(NamedTuple):
    """A unit is a row, or for dynamic range `pixels` rows that share a scale."""

    input: Address
    input_step: int
    output: Address
    output_step: int
    columns: int
    group: int  # units done together
    scratch_pitch: int
    pixels: int = 1
    table: Address = 0  # softmax: its exponentials; dynamic range: where the ranges go
    multiplier: float = 1.0
    zero_point: int = 0
    low: int = 0
    high: int = 0


ARGMAX_BITS = 22  # for a position


@dataclass(frozen=True)
class Rows(Spec):
    module = "rows"
    Params = RowsParams

    kind: str  # softmax, sum, max, argmax32, argmax64 or quantize
    dtype: str


class GatherParams(NamedTuple):
    """A unit is a row of the output. An index out of range is a fault."""

    input: Address
    outer_step: int
    row_step: int
    rows: int
    indices: Address
    count: int
    output: Address
    output_step: int
    row_bytes: int


@dataclass(frozen=True)
class Gather(Spec):
    module = "gather"
    Params = GatherParams

    index_dtype: str


class WalkParams(NamedTuple):
    """Runs a table of steps. `begin` is this thread's number and `end` the run's counters."""

    steps: Address  # int64 rows of `STEP_FIELDS`
    count: int
    threads: int
    yield_core: int  # the address of sched_yield


STEP_FIELDS = ("kernel", "params", "units", "chunk", "first_chunk", "chunks")
FINISHED, FAULT, CLAIMS = 0, 8, 16  # positions among the int64 counters, a cache line apart


@dataclass(frozen=True)
class Walk(Spec):
    module = "walk"
    Params = WalkParams


class PeakParams(NamedTuple):
    """A unit is one step of a tile. Scratch is 64 zero bytes for each of its sums."""


@dataclass(frozen=True)
class Peak(Spec):
    module = "peak"
    Params = PeakParams

    operands: Operands
    tile: Tile

    @property
    def name(self) -> str:
        return f"peak_{self.operands.data}"
