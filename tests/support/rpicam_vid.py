"""A stand-in for `rpicam-vid`, with those of its flags, defaults and habits that matter here.

It notes its process id and arguments in the folder $RPICAM. A file there named `absent` takes the
camera away, and one named `stall` silences it.
"""

import argparse
import json
import os
import sys
import time
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np

from tests.support.stamps import stamped


def _parse():
    parser = argparse.ArgumentParser(allow_abbrev=False)
    for name, default in {"timeout": 5000, "width": 640, "height": 480, "verbose": 1}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    for name in ("nopreview", "flush", "list-cameras"):
        parser.add_argument(f"--{name}", action="store_true")
    parser.add_argument("--quality", type=int, default=50)
    parser.add_argument("--framerate", type=float, default=30)
    parser.add_argument("--codec", choices=["mjpeg", "yuv420"])
    parser.add_argument("--mode")
    parser.add_argument("--output", choices=["-"])
    return parser.parse_args()


def _picture(flags):
    picture = stamped((flags.width, flags.height))
    picture[:2] = 32  # a grey that tells full range from limited
    if flags.codec == "mjpeg":
        return cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, flags.quality])[1].tobytes()
    luma = np.pad(picture[..., 0], [(0, 0), (0, -flags.width % 128)])  # as a Pi 5 pads its rows
    return luma.tobytes() + b"\x80" * (luma.size // 2)


def main():
    flags, folder = _parse(), Path(os.environ["RPICAM"])
    if flags.list_cameras:
        print(
            "Available cameras\n-----------------\n0 : imx708 [4608x2592 10-bit RGGB] (/base/i2c)"
        )
        return
    with (folder / "runs").open("a") as runs:
        print(json.dumps(vars(flags) | {"pid": os.getpid()}), file=runs)
    if (folder / "absent").exists():
        sys.exit("ERROR: *** no cameras available ***")
    while True:
        if not (folder / "stall").exists():
            with suppress(BrokenPipeError):  # the real one catches SIGPIPE too
                sys.stdout.buffer.write(_picture(flags))
                sys.stdout.buffer.flush()
        time.sleep(1 / flags.framerate)


if __name__ == "__main__":
    main()
