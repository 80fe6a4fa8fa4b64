"""Log lines about a camera's outages: few, however long or frequent those are."""

import logging
import time
from collections import deque

log = logging.getLogger(__name__)

_MOST_TOLD = 5
_PERIOD_SECONDS = 600.0


class OutageLog:
    def __init__(self, name: str) -> None:
        self._name = name
        self._since: float | None = None
        self._causes: set[str] = set()  # of this outage
        self._told: deque[float] = deque(maxlen=_MOST_TOLD)
        self._is_told = False

    def failed(self, problem: str) -> None:
        """Log each cause once in an outage, unless too many outages were logged lately."""
        now = time.monotonic()
        if self._since is None:
            self._since, self._is_told = now, False
        if not self._is_told and not self._has_told_enough(now):
            self._is_told, self._causes = True, set()
            self._told.append(now)
        if self._is_told and problem not in self._causes and len(self._causes) < _MOST_TOLD:
            log.warning("%s%s", problem, "" if self._causes else " Tercel keeps trying.")
            self._causes.add(problem)

    def recovered(self) -> None:
        now = time.monotonic()
        if self._since is not None and self._is_told:
            log.info("%s is back after %.0f s.", self._name, max(1, now - self._since))
            if self._has_told_enough(now):
                log.warning("%s keeps dropping out; not every outage is logged.", self._name)
        self._since = None

    def _has_told_enough(self, now: float) -> bool:
        return len(self._told) == _MOST_TOLD and now < self._told[0] + _PERIOD_SECONDS
