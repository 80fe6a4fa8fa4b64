"""Order, bounds and errors of the threads that run the pipeline."""

import itertools
import queue
import random
import threading
import time

import pytest

from tercel.app.pipeline.ordered_pool import OrderedPool


class Gauge:
    """The most threads that were ever inside it at once."""

    def __init__(self):
        self.lock, self.inside, self.most = threading.Lock(), 0, 0

    def work(self, seconds):
        with self.lock:
            self.inside += 1
            self.most = max(self.most, self.inside)
        time.sleep(seconds)
        with self.lock:
            self.inside -= 1


@pytest.mark.parametrize("may_stall", [False, True])
@pytest.mark.parametrize("threads", [1, 2, 5])
def test_results_come_in_order_from_no_more_threads_than_allowed(threads, may_stall):
    rng, busy, read = random.Random(0), Gauge(), []

    def items():
        for number in range(150):
            busy.work(rng.random() / 5000)
            read.append(number)
            yield number

    def square(number):
        busy.work(rng.random() / 500)
        return number**2

    workers = OrderedPool(items(), square, threads, may_stall)
    for number, product in enumerate(workers):
        assert product == number**2
        assert len(read) - number <= 2 * threads + 3
        busy.work(rng.random() / 5000)
    workers.stop()
    assert number == 149
    assert busy.most <= threads


def test_all_the_threads_work_at_once():
    together = threading.Barrier(3, timeout=30)
    workers = OrderedPool(iter(range(4)), lambda number: number and together.wait(), 3, False)
    assert sorted(workers) == [0, 0, 1, 2]
    workers.stop()


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("where", ["reading", "working"])
def test_an_error_arrives_after_all_that_came_before_it(threads, where):
    def check(number):
        return number + 0 // (number - 7)

    numbers = itertools.count()
    workers = (
        OrderedPool(map(check, numbers), int, threads, False)
        if where == "reading"
        else OrderedPool(numbers, check, threads, False)
    )
    assert list(itertools.islice(workers, 7)) == list(range(7))
    with pytest.raises(ZeroDivisionError):
        next(workers)
    workers.stop()
    assert not [
        thread for thread in threading.enumerate() if thread.name.startswith("tercel-frames")
    ]


@pytest.mark.parametrize("threads", [1, 2, 4])
def test_a_stalled_source_holds_back_no_result(threads):
    arriving = queue.Queue()
    workers = OrderedPool(iter(lambda: arriving.get(timeout=30), None), str, threads, True)
    for number in range(50):
        arriving.put(number)
        assert next(workers) == str(number)
    arriving.put(None)
    assert list(workers) == []
    workers.stop()
