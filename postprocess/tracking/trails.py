"""Where each track has just been, for the overlay."""

from collections import deque

import numpy as np

from tercel.postprocess.detections import Detections, changed

TRAIL_SECONDS = 1.5
_STEP_SECONDS = 0.06

_Point = tuple[float, float]


class Trails:
    def __init__(self) -> None:
        self._paths: dict[int, tuple[deque[float], deque[_Point]]] = {}  # times and points

    def attach(self, tracked: Detections, time: float) -> Detections:
        """Add a frame's positions, and return its detections with their trails."""
        if tracked.track_ids is None:
            return tracked
        oldest = time - TRAIL_SECONDS
        self._paths = {i: path for i, path in self._paths.items() if path[0][-1] >= oldest}
        rows = zip(tracked.track_ids.tolist(), tracked.boxes.tolist(), strict=True)
        trails = (self._extend(i, box, time) if i >= 0 else () for i, box in rows)
        return changed(tracked, _trails=np.fromiter(trails, object, len(tracked)))

    def _extend(self, track_id: int, box: list[float], time: float) -> tuple[_Point, ...]:
        times, points = self._paths.setdefault(track_id, (deque(), deque()))
        if not times or time - times[-1] >= _STEP_SECONDS:
            times.append(time)
            points.append(((box[0] + box[2]) / 2, box[3]))
        while times[0] < time - TRAIL_SECONDS:
            times.popleft()
            points.popleft()
        return tuple(points)
