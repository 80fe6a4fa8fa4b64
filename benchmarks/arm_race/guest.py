"""Under QEMU: runs a model once in one runtime, between the marks that blocks.c looks for."""

import ctypes
import sys
from pathlib import Path

from benchmarks.contenders import prepared
from tercel.app.tools.benchmark.rivals import RIVALS
from tests.arm.cross_compiler import compiling_on_the_host

_CLEAR, _WRITE, _MARK = 0, 1, 99

if __name__ == "__main__":
    runtime, path = sys.argv[1:]
    mark = ctypes.CDLL(None).lseek
    with compiling_on_the_host():
        run = prepared(runtime, Path(path), 1)
        if runtime not in RIVALS:  # those have run once already
            run()
        mark(-1, _CLEAR, _MARK)
        run()
        mark(-1, _WRITE, _MARK)
