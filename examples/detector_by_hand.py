"""What `tercel.Detector` does around a network, by hand: quantise a frame, run, and dequantise.

python examples/detector_by_hand.py ssd_mobilenet_v1.tflite photo.jpg

The model's input is (pixel - mean) / std, as RGB. For a YOLO, give --mean 0 --std 255.
"""

import argparse

import cv2
import numpy as np

import tercel

parser = argparse.ArgumentParser(description="Feed a detector by hand and print its outputs.")
parser.add_argument("model")
parser.add_argument("source", help="a photo or a video")
parser.add_argument("--mean", type=float, default=127.5)
parser.add_argument("--std", type=float, default=127.5)
arguments = parser.parse_args()

network = tercel.load(arguments.model)
(source,) = network.inputs
channels_first = source.shape[1] == 3
height, width = source.shape[2:] if channels_first else source.shape[1:3]
print(f"input: {width}x{height} {source.dtype}, scale {source.scale}, zero {source.zero_point}")

frame = next(iter(tercel.frames(arguments.source)))
rgb = cv2.resize(frame.image, (width, height))[..., ::-1]
real = (rgb.astype(np.float32) - arguments.mean) / arguments.std
stored = source.quantize(real.transpose(2, 0, 1) if channels_first else real)

outputs = network.session().run(stored[None])
for output in network.outputs:
    values = output.dequantize(outputs[output.name])
    first = " ".join(f"{value:.3g}" for value in values.flat[:4])
    print(f"{output.name} {list(values.shape)}: {first}")
