"""What the pipeline gives for each analysed frame."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from tercel.postprocess.detections import Detections
from tercel.preprocess.frame import Frame

if TYPE_CHECKING:
    from tercel.postprocess.draw.scene import Readings
    from tercel.postprocess.scene.events import Event


@dataclass(frozen=True, slots=True)
class Result:
    """One analysed frame.

    Attributes:
        events: What the scene raised at this frame, as dicts with the keys that records have.
        carried: The picture had not changed, so the detections are those of an earlier frame.
    """

    frame: Frame
    detections: Detections
    events: "list[Event]" = field(default_factory=list)
    carried: bool = False
    _readings: "Readings | None" = field(default=None, repr=False)
