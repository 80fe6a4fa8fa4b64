import threading

import pytest

from tercel.preprocess.sources.web import connect
from tests.support.streams import wait_until


@pytest.fixture(autouse=True)
def no_thread_is_left():
    yield
    ours = ("tercel-camera", "tercel-decoder", "tercel-download")
    wait_until(lambda: not any(thread.name in ours for thread in threading.enumerate()))


@pytest.fixture
def impatient(monkeypatch):
    """Short deadlines, for tests that only wait for one to pass."""
    monkeypatch.setattr(connect, "OPEN_SECONDS", 1.0)
    monkeypatch.setattr(connect, "READ_SECONDS", 1.0)
