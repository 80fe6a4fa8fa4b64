"""What was seen in one file and when, kept in bounded memory however long the file is."""

import cv2
import msgspec

from tercel.app.pipeline.summary import Summary
from tercel.common.types import Array
from tercel.postprocess.detections import Detections
from tercel.postprocess.draw.detections import class_colour
from tercel.postprocess.scene.events import Tally
from tercel.preprocess.frame import Frame, picture_of

THUMBNAIL = (176, 132)
_MOST_SPANS, _MOST_SHOTS = 240, 3  # for each label
_SHOTS_APART_SECONDS = 10.0
_SHORTEST_ABSENCE_SECONDS = 1.0
_CONTEXT = 1.3  # a thumbnail's view over its box


class Span(msgspec.Struct, array_like=True):
    start: float
    end: float
    score: float


class Shot(msgspec.Struct):
    time: float
    score: float
    jpeg: bytes


class Seen(msgspec.Struct):
    """One label. Its shots are listed best first."""

    label: str
    class_id: int
    spans: list[Span] = []
    shots: list[Shot] = []


class Findings(msgspec.Struct):
    frames: int
    detections: int
    seconds: float
    timestamp: str | None
    seen: list[Seen]  # commonest first
    warnings: list[str] = []
    totals: dict[str, Tally] = {}


class Observer:
    def __init__(self) -> None:
        self._seen: dict[str, Seen] = {}
        self._absence: dict[str, float] = {}  # by label, the shortest absence that ends a span
        self._timestamp: str | None = None
        self._previous_end = self._end = 0.0

    def add(self, frame: Frame, detections: Detections) -> None:
        if frame.timestamp is not None and self._timestamp is None:
            self._timestamp = frame.timestamp.isoformat(timespec="milliseconds")
        self._previous_end, self._end = self._end, round(frame.time + frame.duration, 3)
        labels = detections.labels.tolist()
        for label in dict.fromkeys(labels):
            best = labels.index(label)  # they come best first
            if label not in self._seen:
                self._seen[label] = Seen(label, int(detections.class_ids[best]))
                self._absence[label] = _SHORTEST_ABSENCE_SECONDS
            seen, score = self._seen[label], round(float(detections.scores[best]), 4)
            self._extend(seen, Span(round(frame.time, 3), self._end, score))
            self._offer_shot(seen, frame, detections.boxes[best], score)

    def findings(self, summary: Summary, totals: dict[str, Tally]) -> Findings:
        seen = [self._seen[label] for label, _ in summary.commonest_first()]
        return Findings(
            summary.frames, summary.detections, self._end, self._timestamp, seen, totals=totals
        )

    def _extend(self, seen: Seen, span: Span) -> None:
        if seen.spans and seen.spans[-1].end == self._previous_end:
            span.start = seen.spans[-1].end  # frames that --fps passed over are no absence
        _join(seen.spans, span, self._absence[seen.label])
        while len(seen.spans) > _MOST_SPANS:
            self._absence[seen.label] *= 1.5
            spans, seen.spans = seen.spans, []
            for earlier in spans:
                _join(seen.spans, earlier, self._absence[seen.label])

    def _offer_shot(self, seen: Seen, frame: Frame, box: Array, score: float) -> None:
        """A shot competes with the one of the same moment, or else with the weakest."""
        rivals = [shot for shot in seen.shots if frame.time - shot.time < _SHOTS_APART_SECONDS]
        rivals = rivals or seen.shots[_MOST_SHOTS - 1 :]
        if rivals:
            if score <= rivals[0].score:
                return
            seen.shots.remove(rivals[0])
        seen.shots.append(Shot(round(frame.time, 3), score, _thumbnail(frame, box, seen.class_id)))
        seen.shots.sort(key=lambda shot: -shot.score)


def _join(spans: list[Span], span: Span, absence: float) -> None:
    if spans and span.start - spans[-1].end < absence:
        spans[-1].end, spans[-1].score = span.end, max(spans[-1].score, span.score)
    else:
        spans.append(span)


def _thumbnail(frame: Frame, box: Array, class_id: int) -> bytes:
    """The object, outlined, with enough around it to fill the picture where the frame allows."""
    x1, y1, x2, y2 = box.tolist()
    shape = THUMBNAIL[0] / THUMBNAIL[1] / frame.pixel_aspect  # in stored pixels
    down = max(_CONTEXT * (y2 - y1), _CONTEXT * (x2 - x1) / shape, THUMBNAIL[1] / 2)
    left, width = _window((x1 + x2) / 2, down * shape, frame.width)
    top, height = _window((y1 + y2) / 2, down, frame.height)
    scale = min(THUMBNAIL[0] / (width * frame.pixel_aspect), THUMBNAIL[1] / height)
    size = (max(1, round(width * frame.pixel_aspect * scale)), max(1, round(height * scale)))
    # `scaled` only samples, which aliases. So it stops at twice the size, and OpenCV averages.
    view = picture_of(frame).scaled(
        (2 * size[0], 2 * size[1]), crop=(left, top, left + width, top + height)
    )
    picture = cv2.resize(view, size, interpolation=cv2.INTER_AREA)
    first, last = (
        (round((x - left) * (size[0] - 1) / width), round((y - top) * (size[1] - 1) / height))
        for x, y in ((x1, y1), (x2, y2))
    )
    cv2.rectangle(picture, first, last, class_colour(class_id), 2)
    quality = (cv2.IMWRITE_JPEG_QUALITY, 70, cv2.IMWRITE_JPEG_OPTIMIZE, 1)
    return cv2.imencode(".jpg", picture, quality)[1].tobytes()


def _window(centre: float, length: float, limit: int) -> tuple[int, int]:
    whole = max(1, min(round(length), limit))
    return max(0, min(round(centre - whole / 2), limit - whole)), whole
