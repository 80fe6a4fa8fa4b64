"""What a run saw, in a few lines and in constant memory."""

from collections import Counter
from dataclasses import dataclass

from tercel.postprocess.detections import Detections
from tercel.preprocess.frame import Frame


@dataclass
class Sightings:
    first_time: float
    frames: int = 0
    most_at_once: int = 0
    best_score: float = 0.0


class Summary:
    def __init__(self) -> None:
        self.frames = 0
        self.detections = 0
        self.labels: dict[str, Sightings] = {}

    def add(self, frame: Frame, detections: Detections) -> None:
        self.frames += 1
        labels = detections.labels.tolist()
        if not labels:
            return
        self.detections += len(labels)
        for label, count in Counter(labels).items():
            if label not in self.labels:
                self.labels[label] = Sightings(frame.time)
            seen = self.labels[label]
            seen.frames += 1
            seen.most_at_once = max(seen.most_at_once, count)
        for label, score in zip(labels, detections.scores.tolist(), strict=True):
            self.labels[label].best_score = max(self.labels[label].best_score, score)

    def commonest_first(self) -> list[tuple[str, Sightings]]:
        return sorted(self.labels.items(), key=lambda item: (-item[1].frames, item[0]))
