"""No score above 1 is reported: rounding is clamped, and anything more is an error."""

import numpy as np
import pytest

import tercel
from tercel.inference.graph import Graph, Node, Quantization, Tensor
from tests.models.recognise.test_recognition import opaque
from tests.support.metadata import model_file

LAYOUTS = {
    "scores": ("box, scores", lambda score: [score, 0]),
    "one score": ("box, score, class", lambda score: [score, 0]),
    "objectness": ("box, objectness, scores", lambda score: [score, score]),
}


def stored_as(graph, step, dequantised):
    real = graph.outputs["o0"]
    stored = Tensor("stored", real.shape, np.dtype("uint8"), Quantization.per_tensor(step, 0))
    nodes, last = [*graph.nodes, Node("QUANTIZE", [real], [stored], {})], stored
    if dequantised:
        last = Tensor("again", real.shape, real.dtype)
        nodes.append(Node("DEQUANTIZE", [stored], [last], {}))
    return Graph(nodes, graph.inputs, {"o0": last})


@pytest.fixture
def scores_of(tmp_path):
    def scores(layout, value, storage, scale, **options):
        columns, row = LAYOUTS[layout]
        graph = opaque([[[0.5, 0.5, 0.5, 0.5, *row(value * scale)]]], size=(32, 32))
        if storage != "float":
            graph = stored_as(graph, 0.006 * scale, storage == "dequantised")
        (tmp_path / "m.tflite").write_bytes(model_file(graph))
        (tmp_path / "m.yaml").write_text(
            "model: m.tflite\nfamily: mine\noutput:\n"
            f"  tensors: [{{index: 0, columns: [{columns}]}}]\n  score_scale: {scale}\n"
        )
        detector = tercel.Detector(tmp_path / "m.yaml", backend="reference", **options)
        return detector(np.zeros((32, 32, 3), np.uint8)).scores.tolist()

    return scores


@pytest.mark.parametrize("scale", [1, 100])
@pytest.mark.parametrize("storage", ["float", "uint8", "dequantised"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_scores_are_scaled_then_clamped_or_refused(scores_of, layout, storage, scale):
    expected = 0.81 if layout == "objectness" else 0.9
    assert scores_of(layout, 0.9, storage, scale) == pytest.approx([expected])
    assert scores_of(layout, 0.9, storage, scale, score=0.91) == []
    rounded_up, too_high = (1.0005, 1.002) if storage == "float" else (1.002, 1.008)
    assert scores_of(layout, rounded_up, storage, scale) == [1]
    with pytest.raises(tercel.TercelError, match=f"score of {too_high * scale:.4g}.*score_scale"):
        scores_of(layout, too_high, storage, scale)
