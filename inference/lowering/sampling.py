"""GridSample, as the deformable attention of the DETR families uses it."""

from tercel.inference.graph import Node
from tercel.inference.kernels.specs import GridSample, GridSampleParams
from tercel.inference.lowering.mapping import densely
from tercel.inference.lowering.registry import KernelCall, Lowering, lowers, need


@lowers("GRID_SAMPLE")
def _grid_sample(node: Node, lowering: Lowering) -> None:
    kind, outside = node.options["filter"], node.options["outside"]
    need((kind, outside) == ("linear", "zeros"), f"it has no kernel for {kind} with {outside}")
    image, grid = (lowering.view(tensor) for tensor in node.inputs)
    output, (_, height, width, channels) = lowering.rows(node.output), image.shape
    # -1 and 1 are the centres of the outer pixels if corners align, and otherwise their edges.
    shrink = node.options["align_corners"]
    params = GridSampleParams(
        image,
        image_step=image.strides[0],
        row_step=image.strides[1],
        pixel_step=image.strides[2],
        height=height,
        width=width,
        channels=channels,
        grid=densely(lowering, grid),
        points=len(output) // len(image),
        output=output,
        output_step=output.strides[0],
        x_scale=(width - shrink) / 2,
        x_centre=(width - 1) / 2,
        y_scale=(height - shrink) / 2,
        y_centre=(height - 1) / 2,
    )
    cycles = 30 * len(output) + output.size // 2
    lowering.calls.append(KernelCall(GridSample(), params, len(output), cycles))
