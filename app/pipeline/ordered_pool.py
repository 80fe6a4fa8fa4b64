"""Reading items, working on several at once and using the results in order, on N threads in all.

No thread belongs to a stage. Each takes the most urgent job there is: reading, which only one
can do at a time, while few items wait, and otherwise working on the oldest of them. The caller is
one of the N, and leaves whenever its next result is ready. So N cores stay busy, and never more,
however the cost is split between the stages.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

Item = TypeVar("Item")
Product = TypeVar("Product")


class OrderedPool(Iterator[Product], Generic[Item, Product]):
    """An iterator of `work(item)`. An error is raised in its place in the order.

    If `may_stall`, reading can wait indefinitely, so the caller reads only when it has no result
    to wait for.
    """

    def __init__(
        self, items: Iterator[Item], work: Callable[[Item], Product], threads: int, may_stall: bool
    ) -> None:
        self._items, self._work = items, work
        self._threads, self._may_stall = threads, may_stall
        # `with` takes the lock itself: Ctrl-C inside Condition's __exit__ would leave it held.
        self._lock = threading.Lock()
        self._changed = threading.Condition(self._lock)
        self._waiting: deque[tuple[int, Item]] = deque()
        self._finished: dict[int, Product | Exception] = {}
        self._read = self._delivered = 0
        self._is_reading = self._ended = self._stopped = False
        self._helpers: list[threading.Thread] = []
        # The first item is done alone: it may compile the model, which Ctrl-C must be able to stop.
        self._most_in_flight = 1

    def __next__(self) -> Product:
        if self._delivered == 1 and self._threads > 1 and not self._helpers:
            self._start_helpers()
        while True:
            with self._lock:
                if self._delivered in self._finished:
                    product = self._finished.pop(self._delivered)
                    self._delivered += 1
                    self._changed.notify()
                    break
                idle = self._delivered == self._read
                if self._stopped or (self._ended and idle):
                    raise StopIteration
                job = self._claim(may_read=idle or not self._may_stall)
                if job is None:
                    self._changed.wait()
                    continue
            job()
        if isinstance(product, Exception):
            raise product
        return product

    def stop(self) -> None:
        """Let the jobs in hand finish and drop the rest. A stalled read must be ended first."""
        with self._lock:
            self._stopped = True
            self._changed.notify_all()
        for helper in self._helpers:
            if helper.is_alive() and helper is not threading.current_thread():
                helper.join()
        self._waiting.clear()
        self._finished.clear()

    def _start_helpers(self) -> None:
        self._most_in_flight = 2 * self._threads + 2
        for number in range(1, self._threads):
            helper = threading.Thread(
                target=self._help, name=f"tercel-frames-{number}", daemon=True
            )
            self._helpers.append(helper)
            helper.start()

    def _help(self) -> None:
        while True:
            with self._lock:
                if self._stopped:
                    return
                job = self._claim(may_read=True)
                if job is None:
                    self._changed.wait()
                    continue
            job()

    def _claim(self, may_read: bool) -> Callable[[], None] | None:
        if (
            may_read
            and not (self._is_reading or self._ended)
            and len(self._waiting) < self._threads
            and self._read - self._delivered < self._most_in_flight
        ):
            self._is_reading = True
            return self._read_one
        if self._waiting:
            place, item = self._waiting.popleft()
            return lambda: self._work_on(place, item)
        return None

    def _read_one(self) -> None:
        try:
            item = next(self._items)
        except Exception as error:
            with self._lock:
                if not isinstance(error, StopIteration):
                    self._finished[self._read] = error
                    self._read += 1
                self._ended = True
                self._changed.notify_all()
            return
        with self._lock:
            self._waiting.append((self._read, item))
            self._read += 1
            self._is_reading = False
            self._changed.notify_all()

    def _work_on(self, place: int, item: Item) -> None:
        product: Product | Exception
        try:
            product = self._work(item)
        except Exception as error:
            product = error
        with self._lock:
            self._finished[place] = product
            self._changed.notify_all()
