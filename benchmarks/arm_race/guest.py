"""Under QEMU: runs each model once in one runtime, between the marks that blocks.c looks for."""

import ctypes
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np

import tercel
from benchmarks.networks import shapes_for
from tercel.app.tools.benchmark import sample_inputs
from tercel.app.tools.benchmark.rivals import RIVALS
from tercel.inference.formats import read_model
from tercel.models.recipe.files import is_recipe
from tests.arm.cross_compiler import compiling_on_the_host

_CLEAR, _WRITE, _MARK = 0, 1, 99


def prepared(runtime: str, path: Path) -> Callable[[], object]:
    if runtime == "ncnn":
        return _ncnn(path)
    if is_recipe(path):  # the whole file, and also the picture's way in and the boxes' out
        detector = tercel.Detector(path, as_exported=True, threads=1)
        picture = np.full((640, 640, 3), 114, np.uint8)
        return lambda: detector(picture)
    model = read_model(path)
    inputs = sample_inputs(model.graph, shapes_for(model.graph))
    if runtime in RIVALS:
        return RIVALS[runtime].prepare(model, inputs, 1)
    session = tercel.load(model.graph, threads=1).session()
    return lambda: session.run(inputs)


def _ncnn(path: Path) -> Callable[[], object]:
    """At its defaults, which compute in float16 on a core that can. pnnx wrote the files."""
    import ncnn

    net = ncnn.Net()
    net.opt.num_threads = 1
    net.load_param(str(path.with_suffix(".ncnn.param")))
    net.load_model(str(path.with_suffix(".ncnn.bin")))
    (picture,) = sample_inputs(read_model(path).graph, {}).values()

    def run() -> object:
        with net.create_extractor() as extractor:
            extractor.input("in0", ncnn.Mat(picture[0]))
            return [np.array(extractor.extract(name)[1]) for name in net.output_names()]

    return run


if __name__ == "__main__":
    runtime, *paths = sys.argv[1:]
    mark = ctypes.CDLL(None).lseek
    with compiling_on_the_host():
        for path in paths:
            run = prepared(runtime, Path(path))
            if runtime not in RIVALS:  # those have run once already
                run()
            mark(-1, _CLEAR, _MARK)
            run()
            mark(-1, _WRITE, _MARK)
