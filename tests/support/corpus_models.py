"""The corpus's models by kind, and inputs that resemble what each was made for."""

import cv2
import numpy as np

from tests.support.models import random_inputs

FLOAT_MODELS = [
    *("bert_tiny_random_float", "blazeface_full_range_fp16", "blazeface_full_range_sparse_fp16"),
    *("blazeface_short_range_fp16", "cifar10_resnet_fp32", "mobilenet_v1_025_fp32_224"),
    *("nanodet_fp32_nchw_320", "transformer_signal_fp32", "yolov5n_fp16_640"),
    "yolov8n_nchw_float_320",
]
INTEGER_MODELS = [
    *("anomaly_detection_int8", "cifar10_resnet_int8", "deeplab_v3_uint8_513", "fomo_face_int8_96"),
    *("keyword_spotting_int8", "mobilenet_v1_025_uint8_224", "mobilenet_v2_int8_224"),
    *("mobilenet_v2_uint8_224", "person_detect_int8_gray_96", "seanet_conv_int16x8"),
    *("ssd_mobilenet_v1_uint8", "ssd_mobilenet_v1_uint8_metadata"),
    *("ssd_mobilenet_v2_fpnlite_int8_320_face", "visual_wake_words_int8_96", "yolo11n_int8_416"),
    *("yolo11n_nchw_int8_320", "yolo_fastest_int8_gray_160", "yolov5n_int8_640"),
    *("yolov8n_int8_416", "yolov8n_int8_640", "yolov8n_nchw_int8_192x320"),
    *("yolov8n_nchw_int8_320", "yolov8n_nchw_w8a16_320"),
]
DYNAMIC_RANGE_MODELS = [
    *("minilm_l6_dynamic_range", "ssd_mobilenet_v2_fpnlite_dynamic_640", "yolo26n_dynamic_640"),
    *("yolo26n_nchw_end2end_w8a32_320", "yolov8n_dynamic_224"),
]
RUNNABLE_MODELS = sorted(FLOAT_MODELS + INTEGER_MODELS + DYNAMIC_RANGE_MODELS)
REFUSED_MODELS = ["mobilenet_v1_025_edgetpu", "person_detect_vela"]


def example_inputs(corpus, graph):
    """A sentence for a text model, a photo for an image model, and otherwise noise."""
    if "input_ids" in graph.inputs:
        sentence = {
            name: np.loadtxt(corpus / "text" / f"{name}.txt", np.int32, ndmin=2)
            for name in graph.inputs
        }
        lookup = next(n for n in graph.nodes if graph.inputs["input_ids"] in n.inputs[1:])
        sentence["input_ids"] %= lookup.inputs[0].shape[0]  # the size of the vocabulary
        return sentence
    ((name, tensor),) = graph.inputs.items()
    if len(tensor.shape) != 4 or not {tensor.shape[1], tensor.shape[3]} & {1, 3}:
        return random_inputs(graph)
    order = (0, 3, 1, 2) if tensor.shape[1] == 3 else (0, 1, 2, 3)
    _, height, width, channels = (tensor.shape[order.index(axis)] for axis in range(4))
    photo = cv2.imread(str(corpus / "coco" / "images" / "000000000139.jpg"), cv2.IMREAD_COLOR_RGB)
    pixels = cv2.resize(photo, (width, height))[None, :, :, :channels].transpose(order).copy()
    if tensor.dtype == np.uint8:
        return {name: pixels}
    if tensor.dtype == np.int8:
        return {name: (pixels ^ 128).view(np.int8)}
    return {name: pixels / np.float32(255)}
