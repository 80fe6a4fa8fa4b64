"""Forking while another thread is planning or compiling."""

import threading

import numpy as np
import pytest

import tercel
from tercel.common import forks
from tercel.inference.run import plans
from tests.support.forking import exit_code_of_child, hold_until_a_fork

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")


@pytest.mark.parametrize("step", ["specialize", "load_kernels"])
def test_a_fork_waits_for_another_threads_plan(monkeypatch, step):
    g = tercel.GraphBuilder()
    network = tercel.load(g.build(y=g.neg(g.input("x", [-1], example_shape=[1]))))

    def run(count):
        found = network.session().run(np.ones(count, "f4"))["y"]
        assert found.tolist() == [-1] * count

    inside = hold_until_a_fork(monkeypatch, plans, step)
    planner = threading.Thread(target=run, args=[5])
    planner.start()
    assert inside.wait(60)
    assert exit_code_of_child(lambda: run(7)) == 0
    planner.join()
    run(9)


def test_threads_that_keep_taking_a_lock_do_not_keep_a_fork_waiting():
    lock, done = forks.ForkSafeLock(), threading.Event()

    def take():
        with lock, lock:
            done.wait(0.001)

    def keep_taking():
        while not done.is_set():
            take()

    threads = [threading.Thread(target=keep_taking) for _ in range(3)]
    for thread in threads:
        thread.start()
    try:
        assert [exit_code_of_child(take) for _ in range(5)] == [0] * 5
    finally:
        done.set()
        for thread in threads:
            thread.join()


def test_the_thread_that_holds_a_lock_may_fork():
    lock = forks.ForkSafeLock()

    def take_again():
        with lock:
            pass

    with lock:
        assert exit_code_of_child(take_again) == 0
