"""In a crowd only neighbours are compared, which must change no track and no event."""

import numpy as np
import pytest

import tercel
from tercel.postprocess.overlap import intersections
from tercel.postprocess.scene import origins
from tercel.postprocess.tracking import neighbours
from tests.support.tracks import GATE, PORCH, Watch, crowd


@pytest.fixture
def always_search(monkeypatch):
    monkeypatch.setattr(neighbours, "FEW_PAIRS", 0)


def listed(pairs):
    return np.transpose(pairs).tolist()


@pytest.mark.parametrize("seed", range(20))
def test_searches_agree_with_trying_every_pair(always_search, seed):
    rng = np.random.default_rng(seed)  # whole numbers, for many ties and boxes of no area
    corners = [rng.integers(-20, 20, (n, 2)).astype(float) for n in rng.integers(1, 60, 2)]
    sides = [rng.choice([0, 1, 2, 5, 60], group.shape) for group in corners]
    within = (np.abs(corners[0][:, None] - corners[1]) <= sides[0][:, None]).all(axis=2)
    assert listed(neighbours.near(*corners, lambda: sides[0])) == np.argwhere(within).tolist()

    first, second = (np.hstack([c, c + s]) for c, s in zip(corners, sides, strict=True))
    shared = intersections(first[:, None], second) > 0
    pairs = listed(neighbours.overlapping(first, second))
    assert [pair for pair in pairs if shared[tuple(pair)]] == np.argwhere(shared).tolist()


def watched(count, frames, seed=0, fps=10, room=100):
    watch = Watch(GATE | {"zones": {"porch": PORCH}})
    watch.size = (int(room * count**0.5),) * 2
    for found in crowd(count, frames, seed, fps, room):
        watch.show(found, 1 / fps)
    return watch


@pytest.mark.parametrize(("fps", "room"), [(2, 60), (10, 25), (10, 150), (30, 60)])
def test_searching_changes_no_record(monkeypatch, fps, room):
    records = []
    for few in (0, np.inf):
        monkeypatch.setattr(neighbours, "FEW_PAIRS", few)
        watch = watched(80, 20, fps, fps, room)
        assert watch.events
        records.append(watch.records)
    assert records[0] == records[1]


def test_work_grows_with_the_crowd_and_not_with_its_square(monkeypatch):
    count, distances, apart = 2000, [], origins.apart
    monkeypatch.setattr(neighbours, "MOST_PAIRS", 10 * count)
    monkeypatch.setattr(origins, "apart", lambda *boxes: distances.append(1) or apart(*boxes))
    watch = watched(count, 5)
    assert (watch.results[-1].detections.track_ids > 0).sum() > 0.8 * count
    assert count < len(distances) < 10 * count


def test_a_tracker_refuses_a_heap_and_goes_on():
    tracker = tercel.Tracker()
    heap = tercel.Detections([[0, 0, 10, 10]] * 1500, [0.9] * 1500, [0] * 1500)
    with pytest.raises(tercel.TercelError, match="over 2,000,000 pairs of boxes"):
        tracker.update(heap, 0)
    assert [tracker.update(heap[:1], t).track_ids.tolist() for t in (0.1, 0.2)] == [[], [1]]
