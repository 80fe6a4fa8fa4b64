"""Four copies of a CIFAR-10 classifier in one process, each loaded with a list of backends.

python examples/many_networks.py cifar10.tflite images.npz --backend native,reference

The .npz file holds `images` (uint8, [n, 32, 32, 3]) and `labels`. The model takes pixel values
from 0 to 255.
"""

import argparse

import numpy as np

import tercel

parser = argparse.ArgumentParser(description="Run four CIFAR-10 networks side by side.")
parser.add_argument("model")
parser.add_argument("images")
parser.add_argument("--backend", default="native,reference", help="an order of preference")
arguments = parser.parse_args()

data = np.load(arguments.images)
networks = [tercel.load(arguments.model, backend=arguments.backend.split(",")) for _ in range(4)]
sessions = [network.session() for network in networks]
(source,), (result,) = networks[0].inputs, networks[0].outputs

scores = np.array(  # [image, network, class]
    [
        [session.run(source.quantize(image[None]))[result.name][0] for session in sessions]
        for image in data["images"]
    ]
)
print("identical outputs:", bool((scores == scores[:, :1]).all()))
print(f"accuracy: {np.mean(scores[:, 0].argmax(1) == data['labels'].ravel()):.0%}")
