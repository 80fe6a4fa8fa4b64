"""Tiny ONNX models in ONNX's own text form, each with something that exporters really write."""

import re
from functools import cache

import numpy as np
import onnx
from onnx import numpy_helper


def onnx_model(text, opset=17, **constants):
    """A model from a graph's text. A name such as w_8x3x3x3 stands for random weights."""
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": {opset}]> main {text}')
    rng = np.random.default_rng(0)
    for name in dict.fromkeys(re.findall(r"\b[a-z]+_\d+(?:x\d+)*\b", text)):
        shape = [int(extent) for extent in name.partition("_")[2].split("x")]
        spread = np.prod(shape[1:]) ** -0.5
        constants.setdefault(name, rng.normal(0, spread, shape).astype(np.float32))
    for name, values in constants.items():
        array = np.asarray(values)
        array = array.astype(np.float32) if array.dtype == float else array
        model.graph.initializer.append(numpy_helper.from_array(array, name))
    return model


def run_onnxruntime(model, inputs):
    """Node by node, since its own rewrites round quantised layers differently on each CPU."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    return onnxruntime.InferenceSession(source, options).run(None, inputs)


def random_inputs(model, seed=0, **extents):
    """A free axis has the extent that is given for its name."""
    rng, inputs = np.random.default_rng(seed), {}
    for value in model.graph.input:
        described = value.type.tensor_type
        shape = [axis.dim_value or extents[axis.dim_param] for axis in described.shape.dim]
        dtype = onnx.helper.tensor_dtype_to_np_dtype(described.elem_type)
        values = rng.normal(size=shape) if dtype.kind == "f" else rng.integers(-3, 4, shape)
        inputs[value.name] = values.astype(dtype)
    return inputs


def _bytes(shape, dtype):
    limits = np.iinfo(dtype)
    return np.random.default_rng(1).integers(limits.min, limits.max, shape).astype(dtype)


# The batch N, height H and width W are free.
FLOAT_MODELS = {
    "convolutions": """(float[N,3,H,W] x) => (float[] y) {
        a = Conv<pads=[1,1,1,1], strides=[2,2]>(x, w_8x3x3x3, b_8)
        b = Conv<pads=[2,1,0,3], group=8, dilations=[2,1]>(a, w_16x1x3x3)
        c = Conv<auto_pad="SAME_UPPER", group=2, strides=[2,1]>(b, w_6x8x2x2)
        d = Conv<auto_pad="SAME_LOWER">(c, w_6x6x2x4)
        y = ConvTranspose<strides=[2,2], pads=[1,1,1,1], output_padding=[1,0], group=2>(
            d, w_6x2x3x3, b_4) }""",
    "batch normalisation": """(float[N,3,H,W] x) => (float[] y) {
        a = Conv(x, w_8x3x1x1)
        v = Abs(v_8)
        b = BatchNormalization(a, s_8, b_8, m_8, v)
        c = PRelu(b, p_8x1x1)
        y = InstanceNormalization(c, s_8, b_8) }""",
    "hard swish and squeeze-excite": """(float[N,3,H,W] x) => (float[] y)
        <float three={3}, float six={6}, float zero={0}> {
        a = Conv(x, w_8x3x1x1, b_8)
        b = Add(a, three)
        c = Clip(b, zero, six)
        d = Mul(a, c)
        e = Div(d, six)
        f = GlobalAveragePool(e)
        g = Conv(f, w_8x8x1x1)
        h = HardSigmoid<alpha=0.16666667>(g)
        i = Mul(e, h)
        j = HardSigmoid<alpha=0.16666667>(i)
        y = Mul(j, i) }""",
    "pools": """(float[N,3,H,W] x) => (float[] y, float[] z, float[] u) {
        y = MaxPool<kernel_shape=[3,2], strides=[2,3], pads=[1,0,1,1], ceil_mode=1>(x)
        z = AveragePool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,0,1], count_include_pad=1>(x)
        u = AveragePool<kernel_shape=[2,2], strides=[2,2], ceil_mode=1>(x) }""",
    "focus": """(float[N,3,H,W] x) => (float[] y)
        <int64[2] aa={0,0}, int64[2] ab={0,1}, int64[2] ba={1,0}, int64[2] bb={1,1},
         int64[2] end={9223372036854775807,9223372036854775807}, int64[2] hw={2,3},
         int64[2] two={2,2}> {
        a = Slice(x, aa, end, hw, two)
        b = Slice(x, ba, end, hw, two)
        c = Slice(x, ab, end, hw, two)
        d = Slice(x, bb, end, hw, two)
        e = Concat<axis=1>(a, b, c, d)
        y = Conv<pads=[1,1,1,1]>(e, w_8x12x3x3, b_8) }""",
    "channel shuffle": """(float[N,3,H,W] x) => (float[] y)
        <int64[3] pairs={0,2,12}, int64[2] whole={0,24}> {
        a = Conv(x, w_12x3x1x1)
        b = Conv(x, v_12x3x1x1)
        c = Concat<axis=1>(a, b)
        size = Shape<start=2>(c)
        apart = Concat<axis=0>(pairs, size)
        d = Reshape(c, apart)
        e = Transpose<perm=[0,2,1,3,4]>(d)
        together = Concat<axis=0>(whole, size)
        f = Reshape(e, together)
        g, h = Split<axis=1>(f)
        i = Conv(h, w_12x12x1x1, b_12)
        y = Concat<axis=1>(g, i) }""",
    "resizing": """(float[N,3,H,W] x) => (float[] y, float[] z, float[] u, float[] v)
        <float[4] twice={1,1,2,2}, float[4] odd={1,1,1.5,0.75}, int64[2] fixed={7,5}> {
        y = Resize<coordinate_transformation_mode="asymmetric", nearest_mode="floor">(x, , twice)
        front = Shape<end=2>(x)
        sizes = Concat<axis=0>(front, fixed)
        z = Resize<mode="linear", coordinate_transformation_mode="pytorch_half_pixel">(
            x, , , sizes)
        u = Resize<mode="cubic">(x, , odd)
        v = Resize<mode="linear", coordinate_transformation_mode="align_corners">(x, , twice) }""",
    "a grid from shapes": """(float[N,3,H,W] x) => (float[] y)
        <int64 zero={0}, int64 one={1}, int64 last={-1}, int64[8] pads={0,0,1,-1,0,0,2,1}> {
        shape = Shape(x)
        width = Gather(shape, last)
        columns = Range(zero, width, one)
        real = Cast<to=1>(columns)
        grid = Expand(real, shape)
        a = Add(x, grid)
        b = Pad<mode="edge">(a, pads)
        y = Flatten<axis=2>(b) }""",
    "attention": """(float[N,3,H,W] x) => (float[] y)
        <int64[3] rows={0,8,-1}, float root={1.4142135}, float one={1}, float half={0.5}> {
        a = Conv(x, w_8x3x1x1)
        b = Reshape(a, rows)
        c = Transpose<perm=[0,2,1]>(b)
        d = MatMul(c, b)
        e = Softmax(d)
        f = MatMul(e, c)
        g = LayerNormalization(f, s_8, b_8)
        h = MatMul(g, w_8x5)
        i = Add(b_5, h)
        j = Div(i, root)
        k = Erf(j)
        l = Add(k, one)
        m = Mul(i, l)
        y = Mul(m, half) }""",
    "deformable sampling": """(float[N,3,H,W] x, float[N,5,4,2] grid) => (float[] y, float[] z) {
        a = Conv(x, w_20x3x1x1)
        y = GridSample(a, grid)
        z = GridSample<align_corners=1, padding_mode="border">(x, grid) }""",
    "the best queries": """(float[N,3,H,W] x, int64[N,4] picks) => (float[] y, int64[] i, float[] z)
        <int64[1] k={5}> {
        a = Flatten(x)
        b, i = TopK(a, k)
        y = GatherElements<axis=1>(b, picks)
        z = Gather<axis=1>(a, picks) }""",
    "suppression": """(float[1,40,4] boxes, float[1,2,40] scores) => (float[] y)
        <int64[1] most={9}, float[1] iou={0.2}, float[1] least={0.1}, int64 box={2},
         int64[1] first={0}, int64[1] all={18}, int64[2] none={0,0}> {
        kept = NonMaxSuppression(boxes, scores, most, iou, least)
        rows = Gather<axis=1>(kept, box)
        flat = Squeeze(boxes, first)
        best = Gather(flat, rows)
        count = Shape(rows)
        missing = Sub(all, count)
        pads = Concat<axis=0>(none, missing, first)
        y = Pad(best, pads) }""",
    "a branch on data": """(float[N,3,H,W] x) => (float[] y) <float zero={0}> {
        mean = ReduceMean<keepdims=0>(x)
        bright = Greater(mean, zero)
        y = If(bright) <
            then_branch = up () => (float[] a) { a = Neg(x) },
            else_branch = down () => (float[] b) { b = Add(x, mean) }> }""",
    "half precision": """(float16[N,3,H,W] x) => (float16[] y) {
        w = Cast<to=10>(w_8x3x3x3)
        a = Conv(x, w)
        b = Sigmoid(a)
        y = Mul(a, b) }""",
}


def _qdq(dtype):
    offset = 128 * (dtype == np.uint8)
    return onnx_model(
        """(float[N,3,H,W] x) => (float[] y) {
        xq = QuantizeLinear(x, sx, zx)
        xr = DequantizeLinear(xq, sx, zx)
        w = DequantizeLinear<axis=0>(wq, sw, zw)
        b = DequantizeLinear<axis=0>(bq, sb)
        a = Conv<pads=[1,1,1,1]>(xr, w, b)
        c = Relu(a)
        cq = QuantizeLinear(c, sc, zc)
        cr = DequantizeLinear(cq, sc, zc)
        d = MaxPool<kernel_shape=[3,3], pads=[1,1,1,1]>(cr)
        e = Concat<axis=1>(d, xr)
        eq = QuantizeLinear(e, sc, zx)
        y = DequantizeLinear(eq, sc, zx) }""",
        sx=0.03,
        zx=dtype(offset + 5),
        wq=_bytes((8, 3, 3, 3), np.int8),
        sw=(scales := np.linspace(0.001, 0.003, 8)),
        zw=np.zeros(8, np.int8),
        bq=np.arange(-4000, 4000, 1000, np.int32),
        sb=scales * 0.03,
        sc=0.02,
        zc=dtype(offset - 100),
    )


def _dynamic_range(dtype):
    return onnx_model(
        """(float[1,3,H,W] x) => (float[] y) {
        xq, sx, zx = DynamicQuantizeLinear(x)
        scale = Mul(sx, sw)
        sums = ConvInteger<pads=[1,1,1,1]>(xq, wq, zx, zw)
        real = Cast<to=1>(sums)
        a = Mul(real, scale)
        y = Add(a, b_1x8x1x1) }""",
        wq=_bytes((8, 3, 3, 3), dtype),
        sw=0.002,
        zw=dtype(111 * (dtype == np.uint8)),
    )


@cache
def onnx_zoo():
    models = {name: onnx_model(text) for name, text in FLOAT_MODELS.items()}
    for dtype in (np.int8, np.uint8):
        models[f"qdq {dtype.__name__}"] = _qdq(dtype)
        models[f"dynamic range {dtype.__name__}"] = _dynamic_range(dtype)
    return models
