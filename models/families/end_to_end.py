"""A short list of finished detections: YOLOv10, YOLO26, and any YOLO exported with `nms=True`."""

import numpy as np

from tercel.models.dense import only_dense
from tercel.models.draft import Draft
from tercel.models.evidence import POST_PROCESS, Evidence
from tercel.models.feeding import YOLO_INPUT, choose_input
from tercel.models.recipe import Column, OutputTensor

_MOST_ROWS = 1000


def propose(evidence: Evidence) -> Draft | None:
    if len(evidence.outputs) != 1 or POST_PROCESS in evidence.ops:
        return None
    shape = evidence.outputs[0].shape
    if len(shape) not in (2, 3) or shape[-1] != 6:
        return None
    record = evidence.metadata.ultralytics
    arguments = record.get("args")
    stated = record.get("end2end") or (isinstance(arguments, dict) and arguments.get("nms"))
    if evidence.selects_rows:
        draft = Draft("end-to-end", "the graph picks its own best rows, of 6 values each")
    else:
        likely = only_dense(evidence) is None and shape[-2] <= _MOST_ROWS
        draft = Draft("end-to-end", f"{shape[-2]} rows of 6 values", likely, guess=not stated)
    choose_input(draft, evidence, YOLO_INPUT, varies=not record)

    columns: tuple[Column, ...] = ("box", "score", "class")
    units, reason = "auto", "coordinates above 2 are taken as pixels, on each frame"
    if evidence.selects_rows and evidence.at_rest is not None:
        rows = evidence.at_rest[0].reshape(-1, 6)
        if np.isclose(rows[:1, 5], 0.5).any():
            columns = ("box", "class", "score")
        if np.isclose(rows[:1, 4:], 0.5).any():
            units = "pixels" if (rows[:, :2] + rows[:, 2:4]).max() / 2 > 2 else "fractions"
            reason = "seen by running the file's own decoding on blank heads"
    draft.output(
        "usual for the family", tensors=(OutputTensor(0, columns),), box="corners", order="xy"
    )
    draft.output(reason, units=units)
    if record:
        draft.output("from the model's metadata", classes=len(evidence.metadata.labels) or None)
    elif classes := evidence.head_classes():
        draft.output("from the head convolutions", classes=classes)
    draft.nms("the model needs none", method="none")
    return draft
