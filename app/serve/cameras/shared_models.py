"""Loading each model once, however many cameras use it."""

from collections.abc import Sequence
from dataclasses import astuple, replace

import numpy as np

from tercel.app.detection.finder import Finder
from tercel.app.detection.loaded_model import LoadedModel
from tercel.app.options.detector import FilterOptions, ModelOptions
from tercel.app.serve.config.cameras import CameraConfig
from tercel.app.serve.config.service import Config
from tercel.common.errors import ModelError, TextFileError, UsageError
from tercel.common.typed_files import refusal
from tercel.postprocess.scene.shapes import SceneError
from tercel.preprocess.frame import Frame

_FEW_CLASSES = 5


def load_models(config: Config, threads: int) -> dict[str, LoadedModel]:
    """By camera, each using `threads` for a frame.

    Raises:
        UsageError: with every option that does not suit its model.
    """
    loaded: dict[tuple[object, ...], LoadedModel | None] = {}
    models = {}
    mistakes: list[str] = []
    for camera in config.cameras:
        options = camera.options.only(ModelOptions)
        if (key := astuple(options)) not in loaded:
            loaded[key] = _load(camera, replace(options, threads=threads), mistakes)
        if model := loaded[key]:
            models[camera.name] = model
            _check_filter(model, camera, mistakes)
    if mistakes:
        raise UsageError(refusal(config.path, mistakes))
    for model in filter(None, loaded.values()):
        Finder(model, FilterOptions())(Frame(np.zeros((90, 160, 3), np.uint8)))  # compiles kernels
    return models


def chosen_labels(model: LoadedModel, camera: CameraConfig) -> Sequence[str]:
    """Those that `classes` names, or all of a model that has only a few."""
    labels, class_ids = model.labels, Finder(model, camera.options).class_ids
    if class_ids is None:
        return labels if len(labels) <= _FEW_CLASSES else []
    return [labels[i] if i < len(labels) else str(i) for i in class_ids]


def _load(camera: CameraConfig, options: ModelOptions, mistakes: list[str]) -> LoadedModel | None:
    try:
        model = LoadedModel(options)
    except (ModelError, TextFileError, UsageError) as error:
        keys = [camera.key(name) for name in options.chosen() if name != "threads"]
        mistakes.append(f"{', '.join(keys) or 'model'}: {error}")
        return None
    model.log_choices()
    return model


def _check_filter(model: LoadedModel, camera: CameraConfig, mistakes: list[str]) -> None:
    """Each option is tried alone, so that a mistake is told with its own key."""
    class_ids = None
    for name, value in camera.options.only(FilterOptions).chosen().items():
        try:
            class_ids = Finder(model, FilterOptions(**{name: value})).class_ids or class_ids
        except UsageError as error:
            mistakes.append(f"{camera.key(name)}: {error}")
    if camera.options.scene:
        try:
            camera.options.scene.check_classes(model.labels, class_ids)
        except SceneError as error:
            mistakes.append(f"{camera.key('scene')}: {error}")
