"""Forking while another thread is planning or compiling."""

import multiprocessing
import threading

import numpy as np
import pytest

import tercel
from tercel.inference import forks
from tercel.inference.run import plans

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")


def exit_code_of_child(work):
    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join(30)
    code = child.exitcode
    child.kill()
    return code


@pytest.mark.parametrize("step", ["specialize", "load_kernels"])
def test_a_fork_waits_for_another_threads_plan(monkeypatch, step):
    g = tercel.GraphBuilder()
    network = tercel.load(g.build(y=g.neg(g.input("x", [-1], example_shape=[1]))))
    inside, real_step = threading.Event(), getattr(plans, step)

    def held_until_a_fork(*arguments):
        if not inside.is_set():
            inside.set()
            for _ in range(3000):
                if forks._gate._forking:
                    break
                threading.Event().wait(0.01)
        return real_step(*arguments)

    def run(count):
        found = network.session().run(np.ones(count, "f4"))["y"]
        assert found.tolist() == [-1] * count

    monkeypatch.setattr(plans, step, held_until_a_fork)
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
