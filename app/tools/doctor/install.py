"""What can be told about the system and the installed packages without loading any of them."""

import platform
import shlex
import struct
import sys
from contextlib import suppress
from importlib import metadata

from tercel.app.tools.doctor.finding import Finding

OPENCV = "opencv-python-headless"
_OPENCV_WHEELS = OPENCV, "opencv-python", "opencv-contrib-python", "opencv-contrib-python-headless"
_64_BIT_KERNELS = ("aarch64", "arm64", "armv8l", "x86_64", "amd64")  # armv8l: posing as 32-bit


def pip(arguments: str) -> str:
    """A command for this environment, whichever `pip` is on the path."""
    return f"{shlex.quote(sys.executable)} -m pip {arguments}"


def check_system() -> Finding:
    machine, bits = platform.machine(), 8 * struct.calcsize("P")
    summary = f"{platform.system()} {machine}, {bits}-bit Python {platform.python_version()}"
    if bits == 64:
        return Finding("ok", summary)
    needs = "Tercel's kernels need 64-bit addresses."
    if machine.lower() in _64_BIT_KERNELS:
        return Finding(
            "fault",
            f"{summary}. The kernel is 64-bit but the programs are not, as on 32-bit Raspberry Pi"
            f" OS, whatever `uname -m` says. {needs}",
            "Install the 64-bit edition of the operating system, or a 64-bit Python if it has one.",
        )
    return Finding(
        "fault",
        f"{summary}. This is a 32-bit system, and {needs}",
        "Install a 64-bit operating system. Raspberry Pi OS has one for the Pi 3, the Zero 2 and"
        " later boards; the Pi 1, the first Pi 2 and the first Zero cannot run it.",
    )


def check_opencv_wheels() -> Finding:
    wheels = {}
    for name in _OPENCV_WHEELS:
        with suppress(metadata.PackageNotFoundError):
            wheels[name] = metadata.version(name)
    listed = " and ".join(f"{name} {version}" for name, version in sorted(wheels.items()))
    remove = pip(f"uninstall -y {' '.join(sorted(wheels))}")
    remedy = f"Run: {remove} && {pip(f'install {OPENCV}')}"
    if len(wheels) > 1:
        return Finding(
            "warning",
            f"{listed} are {'both' if len(wheels) == 2 else 'all'} installed. They share the folder"
            " cv2, so each overwrites the other's files, and removing one breaks the other.",
            remedy,
        )
    if wheels and "headless" not in listed:
        return Finding(
            "warning", f"{listed} needs a desktop's libraries, which Tercel does not use.", remedy
        )
    return Finding("ok", listed or "not installed by pip")
