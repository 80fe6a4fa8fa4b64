"""MediaPipe's raw form (EfficientDet-Lite, Model Maker): anchors and decoding are in metadata."""

from tercel.models.labels.fitting import is_background
from tercel.models.recipe.settings import Column, OutputTensor
from tercel.models.recognise.evidence import Evidence
from tercel.models.recognise.feeding import SSD_INPUT, choose_input
from tercel.models.recognise.proposal import Proposal


def propose(evidence: Evidence) -> Proposal | None:
    metadata = evidence.metadata
    decoding = metadata.decoding
    if decoding is None or len(evidence.outputs) != 2 or evidence.selects_rows:
        return None
    widths = [tensor.shape[-1] if tensor.shape else 0 for tensor in evidence.outputs]
    fitting = [index for index in (0, 1) if widths[index] == decoding.coordinates]
    if not fitting:
        return None
    named = [index for index in fitting if metadata.output_names[index:][:1] == ["location"]]
    boxes = (named or fitting)[0]

    box_columns: list[Column] = ["box"]
    keypoints = decoding.keypoints if decoding.values_per_keypoint == 2 else 0
    if keypoints:
        box_columns += ["skip"] * (decoding.keypoint_offset - 4)
        box_columns.append("keypoints")
    box_columns += ["skip"] * (widths[boxes] - 4 - 2 * keypoints - box_columns.count("skip"))
    labels = metadata.labels
    background = len(labels) == widths[1 - boxes] > 1 and is_background(labels[0])
    score_columns: tuple[Column, ...] = ("background", "scores") if background else ("scores",)

    proposal = Proposal("mediapipe", "the metadata holds anchors and decoding options")
    choose_input(proposal, evidence, SSD_INPUT, varies=True, takes_bytes=True)
    proposal.output(
        "by the outputs' names and widths" + (", and the first label" if background else ""),
        guess=len(fitting) > 1 and not named,
        tensors=(OutputTensor(boxes, tuple(box_columns)), OutputTensor(1 - boxes, score_columns)),
    )
    proposal.output(
        "from the model's metadata",
        box="anchor-exp" if decoding.exponential else "anchor-linear",
        order="yx",
        anchors="metadata",
        box_scales=decoding.scales,
        keypoints=keypoints,
        activation="sigmoid" if decoding.sigmoid else "none",
    )
    proposal.nms("MediaPipe's default", method="across-classes", iou=0.3)
    return proposal
