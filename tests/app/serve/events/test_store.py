import json
import os
import random
import shutil

import pytest

from tercel.app.serve.config.service import EventsConfig
from tercel.app.serve.events import day_files
from tercel.app.serve.events.store import EventStore
from tercel.common.errors import TercelError
from tercel.postprocess.scene.files import parse_scene
from tests.support.full_disk import fill_the_disk
from tests.support.services import GATE, YARD, event

SCENES = {"gate": parse_scene(GATE | YARD, "")}
DAYS = ["2031-05-04", "2031-05-05", "2031-05-06"]
PICTURE = b"\xff\xd8" + bytes(20_000)


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "events"


def opened(folder, max_mb=1000, scenes=SCENES):
    return EventStore(EventsConfig(folder, max_mb), scenes)


def lose_power(store):
    store._lock.release()


def crossings(store):
    return store.ledger.totals("gate")["lines"]["gate"].get("brick", {}).get("in", 0)


def numbers_in(folder):
    lines = [
        line for log in sorted(folder.glob("*.jsonl")) for line in log.read_text().splitlines()
    ]
    return [int(json.loads(line)["id"], 16) for line in lines]


def size_of(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def test_a_file_a_day_and_a_snapshot_each(folder):
    store = opened(folder)
    kept = [store.add(event(n, DAYS[n // 2], label="Kätzchen"), PICTURE) for n in range(4)]
    assert sorted(path.name for path in folder.glob("*.jsonl")) == [f"{d}.jsonl" for d in DAYS[:2]]
    assert list(store.newest_first()) == kept[::-1]
    assert kept[3]["snapshot"] == "2031-05-05/100000.003-gate-0000000000000003.jpg"
    assert all((folder / each["snapshot"]).read_bytes() == PICTURE for each in kept)


def test_totals_are_not_written_for_each_event(folder, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", synced.append)
    monkeypatch.setattr("time.monotonic", lambda: 1000.0)
    store = opened(folder)
    store.add(event(0), PICTURE)
    before = len(synced), (folder / "totals.json").read_bytes()
    for number in range(1, 100):
        store.add(event(number), PICTURE)
    assert (len(synced), (folder / "totals.json").read_bytes()) == before


@pytest.mark.parametrize("seed", range(3))
def test_totals_are_exact_through_stops_power_cuts_deletions_and_a_wrong_clock(folder, seed):
    rng, raised = random.Random(seed), 0
    for _ in range(12):
        store = opened(folder, max_mb=0.1)
        assert crossings(store) == raised
        for day in rng.choices(DAYS, k=2):
            for _ in range(rng.choice([0, 3, 250])):
                store.add(event(raised, day), PICTURE if rng.random() < 0.03 else None)
                raised += 1
        assert store.problem is None
        rng.choice([lose_power, EventStore.close])(store)
        assert size_of(folder) <= 100_000


@pytest.mark.parametrize("tail", [b'{"id": "00', b"\0" * 300, b'{"id": "x", "label": "\xc3'])
def test_a_torn_line_loses_only_itself(folder, tail):
    store = opened(folder)
    for number in range(3):
        store.add(event(number), None)
    lose_power(store)
    with (folder / f"{DAYS[0]}.jsonl").open("ab") as log:
        log.write(tail)
    store = opened(folder)
    store.add(event(3), None)
    assert (numbers_in(folder), crossings(store)) == ([0, 1, 2, 3], 4)


def test_a_line_that_lacks_only_its_end_is_kept(folder):
    folder.mkdir()
    (folder / f"{DAYS[0]}.jsonl").write_bytes(day_files.as_line(event(0))[:-1])
    opened(folder).add(event(1), None)
    assert numbers_in(folder) == [0, 1]


@pytest.mark.parametrize("torn", [["totals.json"], ["totals.json", "totals.spare.json"]])
@pytest.mark.parametrize("left", [b"", b'{"format":1,"cam', b"\0" * 50])
def test_torn_totals_lose_nothing(folder, torn, left):
    store = opened(folder)
    for number in range(6):
        store.add(event(number, DAYS[number // 2]), None)
    lose_power(store)
    if len(torn) == 1:  # the spare knows even what the logs no longer do
        (folder / f"{DAYS[0]}.jsonl").unlink()
    for name in torn:
        (folder / name).write_bytes(left)
    assert crossings(opened(folder)) == 6


def test_a_newer_format_is_left_alone(folder):
    opened(folder).close()
    (folder / "totals.json").write_text('{"format": 2}')
    with pytest.raises(TercelError, match="upgrade Tercel"):
        opened(folder)
    assert (folder / "totals.json").read_text() == '{"format": 2}'


def test_a_camera_or_line_that_is_away_for_a_while_keeps_its_totals(folder):
    store = opened(folder)
    store.add(event(0), None)
    store.close()
    for scenes in ({"other": None}, {"gate": None}):
        opened(folder, scenes=scenes).close()
    assert crossings(opened(folder)) == 1


def test_the_oldest_go_first_and_only_our_own(folder, tmp_path):
    outside = tmp_path / "outside" / "100000.000-gate-0000000000000000.jpg"
    others = [
        outside,
        *(folder / name for name in ("notes.txt", "2020-01-01.jsonl", "2020-01-01/cat.jpg")),
        folder / DAYS[0] / "mine.jpg",
    ]
    for path in others:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text('{"id": "theirs"}')
    (folder / "2020-01-02").symlink_to(outside.parent)
    (folder / "2020-01-03.jsonl").symlink_to(outside)

    store, kept = opened(folder, max_mb=0.3), []
    for number in range(60):
        kept.append(store.add(event(number, DAYS[number // 20]), PICTURE))
        assert size_of(folder) <= 300_000
    remain = [(folder / each["snapshot"]).exists() for each in kept]
    assert remain == sorted(remain)
    assert 10 <= sum(remain) < 15
    assert not (folder / f"{DAYS[1]}.jsonl").exists()
    assert all(path.read_text() == '{"id": "theirs"}' for path in others)
    assert crossings(store) == 60
    store.close()
    assert crossings(opened(folder, max_mb=0.1)) == 60
    assert size_of(folder) <= 100_000


def test_a_late_event_of_yesterday_does_not_cost_today_its_files(folder):
    store = opened(folder, max_mb=0.3)
    for number in range(20):
        store.add(event(number), PICTURE)
    after_midnight = store.add(event(20, DAYS[1]), PICTURE)
    for number in range(21, 24):
        assert "snapshot" in store.add(event(number), PICTURE)
    assert (folder / after_midnight["snapshot"]).exists()
    assert numbers_in(folder) == [*range(20), 21, 22, 23, 20]


def test_unsent_events_outlast_a_start_that_is_broken_off(folder):
    store = opened(folder)
    kept = [store.add(event(number), None) for number in range(3)]
    store.close(kept[1]["id"])
    lose_power(opened(folder))
    store = opened(folder)
    assert store.unsent(10) == kept[1:]
    store.flush()
    lose_power(store)
    assert opened(folder).unsent(10) == []


def test_files_that_someone_else_deletes_free_their_room(folder):
    store = opened(folder, max_mb=0.3)
    for number in range(12):
        store.add(event(number), PICTURE)
    shutil.rmtree(folder)
    kept = [store.add(event(number), PICTURE) for number in range(12, 20)]
    assert all((folder / each["snapshot"]).exists() for each in kept)
    assert store.problem is None
    assert crossings(opened(folder)) == 20


def test_lines_wait_out_a_full_disk(folder, monkeypatch, caplog):
    store = opened(folder)
    store.add(event(0), PICTURE)
    with monkeypatch.context() as full:
        fill_the_disk(full)
        kept = [store.add(event(number, DAYS[number // 3]), PICTURE) for number in range(1, 5)]
    assert not any("snapshot" in each for each in kept)
    assert "No space left" in store.problem
    assert caplog.text.count("No space left") == 1
    assert (numbers_in(folder), len(list(folder.rglob("*.jpg")))) == ([0], 1)

    store.add(event(5, DAYS[1]), PICTURE)
    assert (numbers_in(folder), store.problem) == ([0, 1, 2, 3, 4, 5], None)
    lose_power(store)
    assert crossings(opened(folder)) == 6


def test_a_folder_that_is_taken_or_is_a_file_is_refused(folder):
    first = opened(folder)
    with pytest.raises(TercelError, match="Another Tercel"):
        opened(folder)
    first.close()
    with pytest.raises(TercelError, match=r"set events\.dir"):
        opened(folder / "totals.json")
