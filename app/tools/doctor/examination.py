"""Runs the checks. Whatever loads native code gets a process of its own, since it may crash."""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Iterator

from tercel.app.tools.doctor.finding import Finding
from tercel.app.tools.doctor.install import OPENCV, check_opencv_wheels, check_system, pip

_PATIENCE_SECONDS = 600  # for compiling on the slowest board, while it is busy

# Each module's package, and the modules that it imports.
_LIBRARIES: dict[str, tuple[str, tuple[str, ...]]] = {
    "numpy": ("numpy", ()),
    "llvmlite.binding": ("llvmlite", ()),
    "numba": ("numba", ("numpy", "llvmlite.binding")),
    "cv2": (OPENCV, ("numpy",)),
    "av": ("av", ()),
    "google.protobuf": ("protobuf", ()),
}
# The functions in `probes`, and the modules that each needs.
_PROBES = {
    "cpu": ("numpy", "llvmlite.binding"),
    "kernels": ("numpy", "llvmlite.binding", "numba"),
    "cache": ("numpy",),
    "codecs": ("numpy", "av"),
    "pipeline": tuple(_LIBRARIES),
    "cameras": ("numpy", "av", "cv2"),
}


class _ProbeError(Exception):
    """The message says how the process failed."""


def examine() -> Iterator[tuple[str, Finding]]:
    """Each check's name and result, as it is made."""
    yield "system", (system := check_system())
    libraries, broken = _check_libraries()
    yield "libraries", libraries
    yield "opencv", check_opencv_wheels()
    for name, needs in _PROBES.items():
        if lacking := [_name_of(module) for module in needs if module in broken]:
            yield name, Finding("skipped", f"It needs {' and '.join(lacking)}.")
        elif name in ("kernels", "pipeline") and system.status == "fault":
            yield name, Finding("skipped", "It needs a 64-bit system.")
        else:
            yield name, _probe(name)


def _check_libraries() -> tuple[Finding, set[str]]:
    """Also returns the modules that cannot be imported."""
    versions, failures, broken = [], {}, set[str]()
    for module, (package, needs) in _LIBRARIES.items():
        name, versioned = _name_of(module), module.removesuffix(".binding")
        if broken.intersection(needs):
            broken.add(module)
            continue
        try:
            version = _python("-c", f"import {module}; print({versioned}.__version__)")
            versions.append(f"{name} {version}")
        except _ProbeError as error:
            broken.add(module)
            failures[package] = f"{name} cannot be imported: {error}."
    if not failures:
        return Finding("ok", ", ".join(versions)), broken
    remedy = f"Run: {pip('install --force-reinstall --no-deps ' + ' '.join(failures))}"
    return Finding("fault", " ".join(failures.values()), remedy), broken


def _name_of(module: str) -> str:
    return module.removeprefix("google.").partition(".")[0]


def _probe(name: str) -> Finding:
    try:
        return Finding(*json.loads(_python("-m", "tercel.app.tools.doctor.probes", name)))
    except _ProbeError as error:
        remedy = "Install Tercel again, in a new virtual environment."
        if name == "kernels":
            remedy = "Set TERCEL_ISA to another of the instruction sets above, or reinstall numba."
        return Finding("fault", f"The check failed: {error}.", remedy)


def _python(*arguments: str) -> str:
    """Run a child Python with this process's module path, and return its last line of output."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    try:
        child = subprocess.run(
            [sys.executable, "-P", "-B", *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            env=environment,
            timeout=_PATIENCE_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise _ProbeError(f"it hung for {_PATIENCE_SECONDS // 60} minutes") from None
    if child.returncode < 0:
        cause = signal.strsignal(-child.returncode)
        if child.returncode == -signal.SIGKILL:
            cause = "killed, perhaps for lack of memory"
        raise _ProbeError(f"it crashed ({cause})")
    if child.returncode:
        raise _ProbeError(_last_line(child.stderr).rstrip(".") or f"exit code {child.returncode}")
    return _last_line(child.stdout)


def _last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2]
