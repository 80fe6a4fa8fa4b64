"""Where a run's time goes."""

import threading
from collections.abc import Callable, Iterator
from time import perf_counter
from typing import ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")


class StageTimes:
    """Seconds spent in each named stage, summed over all threads."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}
        self._lock = threading.Lock()

    def add(self, stage: str, seconds: float) -> None:
        with self._lock:
            self.seconds[stage] = self.seconds.get(stage, 0.0) + seconds

    def timed(self, stage: str, function: Callable[Arguments, Value]) -> Callable[Arguments, Value]:
        def run(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Value:
            start = perf_counter()
            try:
                return function(*arguments, **keywords)
            finally:
                self.add(stage, perf_counter() - start)

        return run

    def timed_items(self, stage: str, items: Iterator[Value]) -> Iterator[Value]:
        read = self.timed(stage, lambda: next(items, None))
        while (item := read()) is not None:
            yield item
