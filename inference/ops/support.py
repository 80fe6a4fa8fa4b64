"""Refusing, at load, a model that needs operators that Tercel lacks."""

from collections.abc import Container, Iterable

from tercel.common.errors import ModelError
from tercel.inference.ops.registry import OPERATORS

_ACCELERATORS = {
    "edgetpu-custom-op": (
        "the Edge TPU",
        "use the file from before edgetpu_compiler, usually the same name without _edgetpu",
    ),
    "ethos-u": (
        "an Arm Ethos-U",
        "use the file from before the Vela compiler, usually the same name without _vela",
    ),
}


def check_operators(ops: Iterable[str], name: str, known: Container[str] | None = None) -> None:
    """`known` has the operators of a file's format. By default it is all that a graph may hold."""
    if known is None:
        known = {op for op, entry in OPERATORS.items() if not entry.internal}
    missing = sorted({op for op in ops if op not in known})
    if not missing:
        return
    listed = ", ".join(op if op.isprintable() and op else repr(op) for op in missing)
    for op, (chip, remedy) in _ACCELERATORS.items():
        if op in missing:
            raise ModelError(
                f"{name} was compiled for {chip} and cannot run on a CPU ({listed}); {remedy}."
            )
    these = "them" if len(missing) > 1 else "it"
    remedy = f"export the model without {these} (docs/operators.md lists the supported ones)"
    if any(op.startswith("Flex") for op in missing):
        remedy = (
            "Flex operators need TensorFlow itself, so convert the model with TFLITE_BUILTINS"
            " alone, without SELECT_TF_OPS"
        )
    elif any("QLinear" in op for op in missing):
        remedy = "quantise it in the QDQ format, or give the float model to `tercel quantize`"
    elif any(op.startswith("com.microsoft") for op in missing):
        remedy = "give the file as it was before ONNX Runtime optimised it"
    elif any("_TRT" in op for op in missing):
        remedy = "export the model for ONNX Runtime, without TensorRT's plug-ins"
    needs = "operators" if len(missing) > 1 else "an operator"
    raise ModelError(f"{name} needs {needs} that Tercel lacks: {listed}; {remedy}.")
