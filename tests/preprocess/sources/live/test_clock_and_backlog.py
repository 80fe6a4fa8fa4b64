"""The clock, the backlog and the log of outages, on times that the tests make up."""

import logging
from types import SimpleNamespace

import numpy as np
import pytest

from tercel.preprocess.sources.live import outages
from tercel.preprocess.sources.live.backlog import Backlog
from tercel.preprocess.sources.live.live_clock import LiveClock

EVEN = np.arange(3000) / 25


def placed(stated, arrivals):
    clock = LiveClock()
    times = np.array([clock.place(*pair) for pair in zip(stated, arrivals, strict=True)])
    assert np.all(np.diff(times) > 0)
    return times


def test_jitter_and_bursts_do_not_show_in_the_times():
    arrivals = EVEN + np.random.default_rng(0).uniform(0, 0.03, len(EVEN))
    arrivals[1000:1100] = arrivals[1100] - 0.001  # four seconds held up, and then all at once
    assert np.allclose(np.diff(placed(EVEN + 500, arrivals)), 0.04, atol=0.13)
    assert np.allclose(placed(EVEN + 500, arrivals) - arrivals[0], EVEN, atol=0.13)


@pytest.mark.parametrize("jump", [-3600, -0.5, 5, 3600])
def test_a_step_of_the_cameras_clock_is_ignored(jump):
    assert np.allclose(placed(EVEN + jump * (EVEN > 50), EVEN), EVEN)


@pytest.mark.parametrize("speed", [0, 0.5, 1.001, 2.4])
def test_a_camera_whose_clock_runs_wrong_stays_near_ours(speed):
    times = placed(EVEN * speed, EVEN)
    assert np.abs(times - EVEN).max() < 2.5
    assert times[-1] - times[-251] == pytest.approx(10, abs=0.02)


def test_an_outage_takes_its_time():
    clock = LiveClock()
    clock.place(7.0, 100.0)
    clock.restart()
    assert clock.place(7.04, 160.0) == 160


def run_backlog(decode_seconds, hiccup=0.0):
    """Two seconds between key frames. Returns what was decoded, and how many were dropped."""
    dropped, decoded, free_at = [], [], 0.0
    backlog = Backlog(dropped.append)
    for number, now in enumerate(EVEN[10:], 10):
        backlog.put(number, number % 50 == 0, now)
        while len(backlog) and free_at <= now:
            arrival = backlog.take(only_newest=False)
            start = max(free_at, arrival.time)
            decoded.append((arrival.packet, start - arrival.time))
            free_at = start + decode_seconds + hiccup * (arrival.packet == 105)
    assert sum(dropped) + len(decoded) + len(backlog) == len(EVEN) - 50
    return decoded, sum(dropped)


@pytest.mark.parametrize("decode_seconds", [0.045, 0.1, 0.5])
def test_a_slow_decoder_skips_only_to_key_frames_and_its_delay_is_bounded(decode_seconds):
    decoded, dropped = run_backlog(decode_seconds)
    numbers = [number for number, _ in decoded]
    assert dropped
    assert numbers[0] == 50
    assert all(number % 50 == 0 or number - 1 in numbers for number in numbers)
    assert max(delay for _, delay in decoded) <= 1.05


def test_a_hiccup_is_caught_up_with():
    assert run_backlog(0.01, hiccup=0.7)[1] == 0


def test_outages_are_told_once_and_flapping_is_not_a_flood(caplog, monkeypatch):
    caplog.set_level(logging.DEBUG)
    now = SimpleNamespace(monotonic=lambda: 0.0)
    monkeypatch.setattr(outages, "time", now)
    log = outages.OutageLog("gate")
    for attempt in range(1000):
        log.failed("Refused." if attempt % 2 else "Silent.")
    log.recovered()
    assert caplog.messages == [
        "Silent. Tercel keeps trying.",
        "Refused.",
        "gate is back after 1 s.",  # never 0
    ]
    for _ in range(1000):
        log.failed("Silent.")
        log.recovered()
    assert len(caplog.messages) == 12
    assert "keeps dropping out" in caplog.messages[-1]
    log.failed("Gone.")
    now.monotonic = lambda: 601.0
    log.failed("Gone.")
    assert caplog.messages[12:] == ["Gone. Tercel keeps trying."]
