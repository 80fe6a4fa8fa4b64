"""Loading each model once, and giving every camera its own view of it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tercel.app.detection.detector import Detector
from tercel.app.serve.config.cameras import CameraConfig
from tercel.app.serve.config.section import ConfigError
from tercel.app.serve.config.service import Config
from tercel.common.errors import ModelError, UsageError
from tercel.postprocess.scene.shapes import SceneError

# Cameras share a network unless one of these differs.
_OF_NETWORK = ("model", "labels", "input_size", "as_exported", "backend")
_FEW_CLASSES = 5


def load_detectors(config: Config, threads: int) -> dict[str, Detector]:
    """By camera, each using `threads` for a frame.

    Raises:
        ConfigError: with every option that does not suit its model.
    """
    networks: dict[tuple[Any, ...], Detector | None] = {}
    detectors = {}
    mistakes: list[str] = []
    for camera in config.cameras:
        key = tuple(map(camera.detector.get, _OF_NETWORK))
        if key not in networks:
            networks[key] = _load(camera, threads, mistakes)
        if network := networks[key]:
            detectors[camera.name] = _variant(network, camera, mistakes)
    if mistakes:
        raise ConfigError(config.path, mistakes)
    for network in filter(None, networks.values()):
        network(np.zeros((90, 160, 3), np.uint8))  # so that its kernels are compiled by now
    return detectors


def chosen_labels(detector: Detector) -> Sequence[str]:
    """Those that `classes` names, or all of a model that has only a few."""
    labels = detector.labels
    if detector._classes is None:
        return labels if len(labels) <= _FEW_CLASSES else []
    return [labels[i] if i < len(labels) else str(i) for i in detector._classes]


def _load(camera: CameraConfig, threads: int, mistakes: list[str]) -> Detector | None:
    options = {key: camera.detector[key] for key in _OF_NETWORK if key in camera.detector}
    try:
        return Detector(**options, threads=threads)
    except (ModelError, UsageError) as error:
        mistakes.append(f"{', '.join(map(camera.key, options)) or 'model'}: {error}")
        return None


def _variant(network: Detector, camera: CameraConfig, mistakes: list[str]) -> Detector:
    options = {key: value for key, value in camera.detector.items() if key not in _OF_NETWORK}
    for key in list(options):
        try:
            network._variant(**{key: options[key]})
        except UsageError as error:
            mistakes.append(f"{camera.key(key)}: {error}")
            del options[key]
    detector = network._variant(score=camera.pipeline.detector_score, **options)
    if camera.pipeline.scene:
        try:
            camera.pipeline.scene.check_classes(detector.labels, detector._classes)
        except SceneError as error:
            mistakes.append(f"{camera.key('scene')}: {error}")
    return detector
