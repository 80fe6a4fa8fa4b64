"""A fully connected network built in code, loaded once, and run from several threads at once.

python examples/many_threads.py
"""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

import tercel

THREADS = 4

rng = np.random.default_rng(0)
weights, bias = rng.standard_normal((3, 10)), rng.standard_normal(3)

g = tercel.GraphBuilder()
x = g.input("x", [1, 10], "float32")
network = tercel.load(g.build(y=g.fully_connected(x, weights, bias)), threads=1)


def work(rows: np.ndarray) -> np.ndarray:
    session = network.session()  # each thread has its own; the weights are shared
    return np.concatenate([session.run(row[None])["y"] for row in rows])


batches = rng.standard_normal((THREADS, 250, 10), np.float32)
with ThreadPoolExecutor(THREADS) as pool:
    results = np.stack(list(pool.map(work, batches)))

error = np.abs(results - (batches @ weights.T + bias)).max()
print(f"{THREADS} threads, {results[..., 0].size} runs, largest error {error:.1e}")
