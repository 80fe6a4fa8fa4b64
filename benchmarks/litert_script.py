"""The rival in end_to_end.py: detection as a careful user would write it without Tercel.

    python benchmarks/litert_script.py VIDEO MODEL OUT.jsonl THREADS

OpenCV decodes (on FFmpeg's own threads) and resizes, LiteRT runs the network on XNNPACK, and NumPy
reads the result. It takes a uint8 SSD with the post-process operator, or an int8 YOLOv8. Nothing
is done at full size or in float that need not be.
"""

import json
import sys

import cv2
import numpy as np
from ai_edge_litert.interpreter import Interpreter

SCORE, IOU = 0.4, 0.7


def ssd(interpreter):
    (given,) = interpreter.get_input_details()
    size = tuple(given["shape"][2:0:-1])
    outputs = [output["index"] for output in interpreter.get_output_details()]

    def detect(frame):
        interpreter.set_tensor(
            given["index"], cv2.cvtColor(cv2.resize(frame, size), cv2.COLOR_BGR2RGB)[None]
        )
        interpreter.invoke()
        boxes, classes, scores, count = (interpreter.get_tensor(index)[0] for index in outputs)
        keep = np.flatnonzero(scores[: int(count)] >= SCORE)
        corners = boxes[keep][:, [1, 0, 3, 2]].clip(0, 1) * (frame.shape[1::-1] * 2)
        return corners, scores[keep], classes[keep].astype(int)

    return detect


def yolo(interpreter):
    (given,), (output,) = interpreter.get_input_details(), interpreter.get_output_details()
    side = given["shape"][1]
    scale, zero_point = output["quantization"]
    threshold = int(np.ceil(SCORE / scale + zero_point))
    canvas = np.full((side, side, 3), 114, np.uint8)

    def detect(frame):
        height, width = frame.shape[:2]
        ratio = side / max(width, height)
        across, down = round(width * ratio), round(height * ratio)
        left, top = (side - across) // 2, (side - down) // 2
        small = cv2.cvtColor(cv2.resize(frame, (across, down)), cv2.COLOR_BGR2RGB)
        canvas[top : top + down, left : left + across] = small
        interpreter.set_tensor(given["index"], (canvas ^ 128).view(np.int8)[None])
        interpreter.invoke()

        raw = interpreter.get_tensor(output["index"])[0]
        rows = (raw[:, raw[4:].max(axis=0) >= threshold].T.astype(np.float32) - zero_point) * scale
        scores, classes = rows[:, 4:].max(axis=1), rows[:, 4:].argmax(axis=1)
        sizes = rows[:, 2:4] * side / ratio
        starts = (rows[:, :2] * side - (left, top)) / ratio - sizes / 2
        kept = cv2.dnn.NMSBoxesBatched(np.hstack([starts, sizes]), scores, classes, 0, IOU)
        keep = np.array(kept, int)
        corners = np.hstack([starts, starts + sizes])[keep].clip(0, (width, height) * 2)
        return corners, scores[keep], classes[keep]

    return detect


def main(video, model, out, threads):
    interpreter = Interpreter(model, num_threads=int(threads))
    interpreter.allocate_tensors()
    detect = (ssd if len(interpreter.get_output_details()) == 4 else yolo)(interpreter)
    cv2.setNumThreads(1)  # its pool would only compete with LiteRT's for these small pictures
    capture = cv2.VideoCapture(video)
    with open(out, "w") as records:  # noqa: PTH123
        for index, frame in enumerate(iter_frames(capture)):
            boxes, scores, classes = detect(frame)
            found = [
                {"class_id": class_id, "score": round(score, 4), "box": box}
                for class_id, score, box in zip(
                    classes.tolist(), scores.tolist(), boxes.round(1).tolist(), strict=True
                )
            ]
            time = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
            records.write(json.dumps({"frame": index, "time": time, "detections": found}) + "\n")


def iter_frames(capture):
    frame = None
    while True:
        got, frame = capture.read(frame)
        if not got:
            return
        yield frame


if __name__ == "__main__":
    main(*sys.argv[1:])
