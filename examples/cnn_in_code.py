"""A small float CNN built in code, configured once and run many times.

python examples/cnn_in_code.py
"""

import numpy as np

import tercel

rng = np.random.default_rng(0)


def weights(*shape: int) -> np.ndarray:
    """Random, with output channels first, as TFLite lays them out."""
    return rng.standard_normal(shape) / np.sqrt(np.prod(shape[1:]))


g = tercel.GraphBuilder()
x = g.input("image", [1, 32, 32, 1], "float32")
x = g.max_pool_2d(g.relu(g.conv_2d(x, weights(8, 5, 5, 1), weights(8))), size=2)
x = g.average_pool_2d(g.relu(g.conv_2d(x, weights(16, 3, 3, 8), weights(16))), size=2)
x = g.relu(g.fully_connected(x, weights(128, 8 * 8 * 16), weights(128)))
network = tercel.load(g.build(probabilities=g.softmax(x)))

session = network.session()
images = rng.random((100, 1, 32, 32, 1), np.float32)
probabilities = np.concatenate([session.run(image)["probabilities"] for image in images])

print(f"{len(probabilities)} runs; probabilities sum to {probabilities.sum(1).mean():.3f}")
print(f"arena: {network.arena_bytes:,} bytes, for tensors of {network.tensor_bytes:,} bytes in all")
