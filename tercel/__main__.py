"""The entry of the `tercel` command, which is quiet about Ctrl-C even while it imports."""

import atexit
import gc
import sys


def main() -> None:
    # Imports make some 70,000 objects and no garbage. Searching them only delays the start and the
    # exit, so the first collection comes late.
    gc.set_threshold(100_000)
    gc.callbacks.append(lambda phase, info: gc.set_threshold(10_000))
    atexit.register(gc.freeze)
    try:
        from tercel.app import cli
    except KeyboardInterrupt:
        sys.exit(130)
    cli.main()


if __name__ == "__main__":
    main()
