import pytest

from tests.support.batches import Bench


@pytest.fixture
def bench(tmp_path, monkeypatch):
    """A current folder that holds a tiny detector of red rectangles."""
    monkeypatch.chdir(tmp_path)
    made = Bench(tmp_path)
    yield made
    made.end_processes()
