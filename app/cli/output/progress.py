"""A progress bar on standard error, where a person is watching."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tercel.app.cli.output.console import error_console, shows_progress


@contextmanager
def frame_progress(name: str, expected: int | None) -> Iterator[Callable[[], None]]:
    """Yields what to call after each frame. `expected` may be wrong."""
    if expected == 1 or not shows_progress():
        yield lambda: None
        return
    from rich import progress

    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn() if expected else progress.TextColumn("{task.completed}"),
        progress.TextColumn("frames"),
        progress.TimeRemainingColumn() if expected else progress.TimeElapsedColumn(),
        console=error_console(),
        transient=True,
        refresh_per_second=4,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    task = bar.add_task(name if len(name) <= 40 else "..." + name[-37:], total=expected)
    done = 0

    def advance() -> None:
        nonlocal done
        done += 1
        bar.update(task, completed=done, total=max(expected, done) if expected else None)

    with bar:
        yield advance
