"""Forking at a chosen moment of another thread's work."""

import faulthandler
import multiprocessing
import sys
import threading
import time

from tercel.common import forks


def exit_code_of_child(work):
    """A child that hangs prints where, and exits with 1."""

    def watched():
        faulthandler.dump_traceback_later(60, exit=True, file=sys.__stderr__)
        work()

    child = multiprocessing.get_context("fork").Process(target=watched)
    child.start()
    child.join(70)
    code = child.exitcode
    child.kill()
    return code


def hold_until_a_fork(monkeypatch, owner, name):
    """Pause the next call of a function until a fork begins. The event is set once it waits."""
    inside, function = threading.Event(), getattr(owner, name)

    def held(*arguments):
        if not inside.is_set():
            inside.set()
            for _ in range(3000):
                if forks._gate._forking:
                    break
                time.sleep(0.01)
        return function(*arguments)

    monkeypatch.setattr(owner, name, held)
    return inside
