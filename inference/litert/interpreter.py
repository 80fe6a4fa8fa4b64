"""A stand-in for the `Interpreter` of LiteRT and tflite_runtime."""

import os
from collections.abc import Callable, Mapping, Sequence
from enum import Enum
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from tercel.common.errors import ModelError, TercelError, UsageError
from tercel.common.types import Array
from tercel.inference.formats import read_model
from tercel.inference.formats.tflite.model import TfliteModel
from tercel.inference.graph import Tensor
from tercel.inference.litert.indexed import Details, IndexedGraph


class LoadError(ModelError, ValueError, RuntimeError):
    """LiteRT raises ValueError for a bad file, and RuntimeError for an operator that it lacks."""


class DelegateError(TercelError, ValueError, OSError):
    """LiteRT raises ValueError for a delegate that fails, and OSError for one that is missing."""


class OpResolverType(Enum):
    """LiteRT's choice among its kernels. Tercel gives the same results for each."""

    AUTO = 0
    BUILTIN = 1
    BUILTIN_REF = 2
    BUILTIN_WITHOUT_DEFAULT_DELEGATES = 3


def load_delegate(library: str, options: Mapping[str, object] | None = None) -> NoReturn:
    """Always fails as LiteRT does without the accelerator, so a script falls back to the CPU."""
    raise DelegateError(
        f"Failed to load delegate from {library}: Tercel runs on the CPU with its own kernels;"
        " make the Interpreter without a delegate."
    )


class Interpreter:
    """Runs a model through LiteRT's calls. Errors are `TercelError`s of the types LiteRT raises.

    Further `experimental_*` keywords tune LiteRT's insides, and are accepted without effect.
    """

    def __init__(
        self,
        model_path: str | os.PathLike[str] | None = None,
        model_content: bytes | None = None,
        experimental_delegates: Sequence[object] | None = None,
        num_threads: int | None = None,
        experimental_op_resolver_type: object = OpResolverType.AUTO,
        *,
        experimental_preserve_all_tensors: bool = False,
        **experimental: object,
    ) -> None:
        for keyword in experimental:
            if not keyword.startswith("experimental_"):
                raise TypeError(f"Interpreter() got an unexpected keyword argument {keyword!r}")
        source = model_path or model_content
        if not source or (model_path and model_content):
            raise UsageError("give either model_path or model_content.")
        if experimental_delegates:
            raise UsageError(
                "Tercel runs on the CPU with its own kernels and takes no delegate;"
                " leave out experimental_delegates."
            )
        if num_threads is not None and not (isinstance(num_threads, int) and num_threads >= 1):
            raise UsageError(f"num_threads is {num_threads!r}; give a whole number from 1 up.")
        try:
            model = read_model(source)
        except ModelError as error:
            raise LoadError(str(error)) from None
        if not isinstance(model, TfliteModel):
            raise LoadError(f"{model.name} is not a .tflite file; run it with `tercel.load`.")
        graphs = {
            subgraph: IndexedGraph(subgraph, num_threads or 1, experimental_preserve_all_tensors)
            for subgraph in model.subgraphs.values()
        }
        self._main = graphs[model.subgraphs[None]]
        self._runners = {
            key: SignatureRunner(graphs[model.subgraphs[key]], graph.inputs, graph.outputs)
            for key, graph in sorted(model.signatures.items())
        }

    def allocate_tensors(self) -> None:
        """Prepare the network for the inputs' present shapes. The first call may compile."""
        self._main.allocate()

    def get_input_details(self) -> list[Details]:
        return [self._main.details(tensor) for tensor in self._main.subgraph.inputs]

    def get_output_details(self) -> list[Details]:
        return [self._main.details(tensor) for tensor in self._main.subgraph.outputs]

    def get_tensor_details(self) -> list[Details]:
        return [self._main.details(tensor) for tensor in self._main.subgraph.tensors]

    def set_tensor(self, tensor_index: int, value: ArrayLike) -> None:
        """Copy `value`, which must have the tensor's type and shape, into an input."""
        self._main.write(self._main.at(tensor_index), np.asarray(value))

    def get_tensor(self, tensor_index: int) -> Array:
        """A copy of an input, an output or a constant."""
        return self._main.buffer(self._main.at(tensor_index)).copy()

    def tensor(self, tensor_index: int) -> Callable[[], Array]:
        """A function that returns a view of the tensor, to read or write without a copy."""
        return lambda: self._main.buffer(self._main.at(tensor_index)).view()

    def invoke(self) -> None:
        self._main.invoke()

    def resize_tensor_input(
        self, input_index: int, tensor_size: ArrayLike, strict: bool = False
    ) -> None:
        """Change an input's shape; call `allocate_tensors` next. `strict` allows only -1 axes."""
        extents = np.array(tensor_size, np.int32)
        if extents.ndim != 1:
            raise UsageError(f"a shape is a list of whole numbers, not {tensor_size!r}.")
        self._main.resize(input_index, tuple(extents.tolist()), strict)

    def reset_all_variables(self) -> None:
        """Does nothing, since a model that keeps state between runs is refused at load."""

    def get_signature_list(self) -> dict[str, dict[str, list[str]]]:
        return {
            key: {
                "inputs": list(runner.get_input_details()),
                "outputs": list(runner.get_output_details()),
            }
            for key, runner in self._runners.items()
        }

    def get_signature_runner(self, signature_key: str | None = None) -> "SignatureRunner":
        """A function from named inputs to named outputs. The key is needed if there are several."""
        if not self._runners:
            raise UsageError("the model has no signature; use set_tensor and invoke.")
        if signature_key is None and len(self._runners) == 1:
            (signature_key,) = self._runners
        if signature_key not in self._runners:
            keys = ", ".join(self._runners)
            raise UsageError(f"signature_key is {signature_key!r}; give one of {keys}.")
        return self._runners[signature_key]


class SignatureRunner:
    """Runs one signature, at whatever shapes it is given."""

    def __init__(
        self, graph: IndexedGraph, inputs: dict[str, Tensor], outputs: dict[str, Tensor]
    ) -> None:
        self._graph = graph
        self._inputs, self._outputs = dict(sorted(inputs.items())), dict(sorted(outputs.items()))

    def __call__(self, /, **inputs: Any) -> dict[str, Array]:
        if inputs.keys() != self._inputs.keys():
            given = ", ".join(inputs) or "nothing"
            raise UsageError(f"the signature takes {', '.join(self._inputs)}, but got {given}.")
        arrays = {self._inputs[name]: np.asarray(value) for name, value in inputs.items()}
        for tensor, array in arrays.items():
            self._graph.resize(tensor.index, array.shape, strict=False)
        self._graph.allocate()
        for tensor, array in arrays.items():
            self._graph.write(tensor, array)
        self._graph.invoke()
        return {name: self._graph.buffer(tensor).copy() for name, tensor in self._outputs.items()}

    def get_input_details(self) -> dict[str, Details]:
        return {name: self._graph.details(tensor) for name, tensor in self._inputs.items()}

    def get_output_details(self) -> dict[str, Details]:
        return {name: self._graph.details(tensor) for name, tensor in self._outputs.items()}
