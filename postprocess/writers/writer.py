"""What every output has in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import ClassVar

import av

from tercel.common.errors import TercelError
from tercel.common.text import printable
from tercel.common.types import Array
from tercel.postprocess.result import Result
from tercel.preprocess.sources.source import Source

UNFINISHED = ".part"  # after the extension, on a file that its caller will rename


class OutputError(TercelError):
    """An output cannot be written."""


class Writer(ABC):
    """One output. It touches its file only when the first frame arrives, so that a run which
    fails before then leaves an earlier file of that name as it was."""

    needs_picture: ClassVar[bool] = False

    def __init__(self, path: Path, source: Source) -> None:
        self._path = path
        self._source = source

    @abstractmethod
    def write(self, result: Result, picture: Array | None) -> None:
        """Add a frame. `picture` is the annotated one, for the writers that need it."""

    def close(self) -> None:  # noqa: B027
        """Leave the file complete and valid up to the last frame written."""


def extension_of(path: Path) -> str:
    return Path(path.name.removesuffix(UNFINISHED)).suffix.lower()


@contextmanager
def writing_to(path: Path) -> Iterator[None]:
    """Reports the system's refusals as errors about this output."""
    try:
        yield
    except BrokenPipeError:
        raise
    except (OSError, av.FFmpegError) as error:
        is_missing = isinstance(error, FileNotFoundError)
        cause = "its folder does not exist" if is_missing else error.strerror
        remedy = "put that right or choose another output"
        raise OutputError(f"Cannot write {printable(path)} ({cause}); {remedy}.") from error
