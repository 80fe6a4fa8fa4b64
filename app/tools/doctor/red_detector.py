"""A .tflite file that finds red: one convolution and a softmax, in FOMO's form."""

from collections.abc import Sequence

import flatbuffers
import numpy as np
import tflite

SIDE, CELL = 64, 8


class _Writer:
    def __init__(self) -> None:
        self.builder = flatbuffers.Builder()

    def table(self, kind: str, **fields: int | float) -> int:
        """Fields go by the schema's names. A vector or table is given by its offset."""
        getattr(tflite, f"{kind}Start")(self.builder)
        for name, value in fields.items():
            getattr(tflite, f"{kind}Add{name}")(self.builder, value)
        return int(self.builder.EndObject())

    def numbers(self, *values: int) -> int:
        return int(self.builder.CreateNumpyVector(np.array(values, np.int32)))

    def tables(self, offsets: Sequence[int]) -> int:
        self.builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            self.builder.PrependUOffsetTRelative(offset)
        return int(self.builder.EndVector())


def red_detector() -> bytes:
    # Channel 0 is the background. Channel 1 beats it where a cell's mean of red less green passes
    # one half.
    weights = np.zeros((2, CELL, CELL, 3), np.float32)
    weights[1] = np.array([20, -20, 0]) / CELL**2
    bias = np.array([10, 0], np.float32)
    cells = (1, SIDE // CELL, SIDE // CELL, 2)

    w = _Writer()
    contents = [w.builder.CreateByteVector(array.tobytes()) for array in (weights, bias)]
    buffers = [w.table("Buffer"), *(w.table("Buffer", Data=data) for data in contents)]
    shapes_and_buffers = [((1, SIDE, SIDE, 3), 0), (weights.shape, 1), (bias.shape, 2)]
    tensors = [
        w.table("Tensor", Shape=w.numbers(*shape), Buffer=buffer)
        for shape, buffer in [*shapes_and_buffers, (cells, 0), (cells, 0)]
    ]
    codes = [
        w.table("OperatorCode", DeprecatedBuiltinCode=code, BuiltinCode=code)
        for code in (tflite.BuiltinOperator.CONV_2D, tflite.BuiltinOperator.SOFTMAX)
    ]
    convolution = w.table(
        "Operator",
        OpcodeIndex=0,
        Inputs=w.numbers(0, 1, 2),
        Outputs=w.numbers(3),
        BuiltinOptionsType=tflite.BuiltinOptions.Conv2DOptions,
        BuiltinOptions=w.table("Conv2DOptions", StrideW=CELL, StrideH=CELL),
    )
    softmax = w.table(
        "Operator",
        OpcodeIndex=1,
        Inputs=w.numbers(3),
        Outputs=w.numbers(4),
        BuiltinOptionsType=tflite.BuiltinOptions.SoftmaxOptions,
        BuiltinOptions=w.table("SoftmaxOptions", Beta=1.0),
    )
    graph = w.table(
        "SubGraph",
        Tensors=w.tables(tensors),
        Inputs=w.numbers(0),
        Outputs=w.numbers(4),
        Operators=w.tables([convolution, softmax]),
    )
    model = w.table(
        "Model",
        Version=3,
        OperatorCodes=w.tables(codes),
        Subgraphs=w.tables([graph]),
        Buffers=w.tables(buffers),
    )
    w.builder.Finish(model, b"TFL3")
    return bytes(w.builder.Output())
