"""SSD and EfficientDet with TensorFlow's post-process operator, which decodes and runs NMS."""

from tercel.inference.ops.detection import DETECTION_POSTPROCESS
from tercel.models.recipe.settings import Column, OutputTensor
from tercel.models.recognise.evidence import Evidence
from tercel.models.recognise.feeding import SSD_INPUT, choose_input
from tercel.models.recognise.proposal import Proposal

_OPERATOR_OUTPUTS: tuple[Column, ...] = ("box", "class", "score", "count")
_KEEPS_VALUES = {"QUANTIZE", "DEQUANTIZE", "RESHAPE", "SQUEEZE", "CAST"}


def propose(evidence: Evidence) -> Proposal | None:
    nodes = [node for node in evidence.graph.nodes if node.op == DETECTION_POSTPROCESS]
    if len(nodes) != 1:
        return None
    # Converters shuffle and rename the graph's outputs, but never the operator's own.
    roles = dict(zip(nodes[0].outputs, _OPERATOR_OUTPUTS, strict=True))
    for node in evidence.graph.nodes:
        if node.op in _KEEPS_VALUES and node.inputs[0] in roles:
            roles[node.output] = roles[node.inputs[0]]
    found = {roles[tensor]: i for i, tensor in enumerate(evidence.outputs) if tensor in roles}
    if not found.keys() >= {"box", "class", "score"}:
        return None
    options = nodes[0].options
    if options.get("max_classes_per_detection", 1) > 1:
        found.pop("count", None)  # it counts boxes, which then have several rows each

    proposal = Proposal("ssd", f"the graph ends in {DETECTION_POSTPROCESS}")
    choose_input(proposal, evidence, SSD_INPUT, varies=True, takes_bytes=True)
    tensors = tuple(OutputTensor(index, (role,)) for role, index in found.items())
    proposal.output("traced from the operator's outputs", tensors=tensors)
    proposal.output("the operator's own form", box="corners", order="yx", units="fractions")
    proposal.output("from the operator's options", classes=int(options["num_classes"]))
    proposal.nms("the operator runs it", method="none")
    return proposal
