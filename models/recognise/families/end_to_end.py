"""A short list of finished detections: YOLOv10, YOLO26, and a YOLO exported with its NMS."""

import numpy as np

from tercel.inference.ops.detection import DETECTION_POSTPROCESS
from tercel.models.recipe.settings import MOST_FRACTION, Column, OutputTensor
from tercel.models.recognise.dense import only_dense
from tercel.models.recognise.evidence import NMS_OPS, Evidence
from tercel.models.recognise.feeding import YOLO_INPUT, choose_input
from tercel.models.recognise.proposal import Proposal

_MOST_ROWS = 1000


def propose(evidence: Evidence) -> Proposal | None:
    shape = evidence.only_shape
    if len(shape) not in (2, 3) or DETECTION_POSTPROCESS in evidence.ops:
        return None
    if evidence.has_query_decoder:
        return None
    columns: tuple[Column, ...] = ("box", "score", "class")
    if shape[1:] == (7,) and evidence.ops & NMS_OPS:
        columns = ("skip", "box", "class", "score")  # YOLOv7 starts with the batch index
    elif shape[-1] != 6:
        return None
    record = evidence.metadata.ultralytics
    if evidence.selects_rows:
        reason = f"the graph picks its own best rows, of {shape[-1]} values"
        proposal = Proposal("end-to-end", reason)
    else:
        likely = only_dense(evidence) is None and shape[-2] <= _MOST_ROWS
        proposal = Proposal("end-to-end", f"{shape[-2]} rows of 6 values", likely, guess=not record)
    choose_input(proposal, evidence, YOLO_INPUT, varies=not record)

    proposal.output("coordinates above 2 are taken as pixels, on each frame", units="auto")
    if evidence.selects_rows and evidence.at_rest is not None and shape[-1] == 6:
        rows = evidence.at_rest[0].reshape(-1, 6)
        if np.isclose(rows[:1, 5], 0.5).any():
            columns = ("box", "class", "score")
        if np.isclose(rows[:1, 4:], 0.5).any():
            centres = (rows[:, :2] + rows[:, 2:4]) / 2
            units = "pixels" if centres.max() > MOST_FRACTION else "fractions"
            proposal.output("seen by running the file's own decoding on blank heads", units=units)
    tensors = (OutputTensor(0, columns),)
    proposal.output(
        "as YOLO has them", guess=not record, tensors=tensors, box="corners", order="xy"
    )
    if record:
        proposal.output("from the model's metadata", classes=len(evidence.metadata.labels) or None)
    elif classes := evidence.head_classes():
        proposal.output("from the head convolutions", classes=classes)
    proposal.nms("the model needs none", method="none")
    return proposal
