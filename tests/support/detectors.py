"""Tiny detectors of every family, with hand-set weights that find one red rectangle exactly.

They share a body. At each cell it adds up the redness to the left, above, to the right and below,
which is the distance to the rectangle's sides. Each family then codes that box in its own way.
Grey padding has no redness, and wrong channel order or scaling gives a wrong box or none.
"""

import numpy as np

import tercel

SIZE = (128, 128)
STRIDES = (8, 16, 32)
REACH = 64  # pixels from a cell's centre
ANCHORS = [
    [(20, 26), (36, 30), (34, 46)],
    [(30, 61), (62, 45), (59, 89)],
    [(96, 90), (70, 110), (120, 99)],
]
BLANK = -20.0  # the logit of nothing


def scene(width, height, box):
    """A black BGR picture with a red rectangle."""
    picture = np.zeros((height, width, 3), np.uint8)
    picture[box[1] : box[3], box[0] : box[2], 2] = 255
    return picture


class Body:
    """Only the level of stride `active` ever scores, and only for the class `target`."""

    def __init__(
        self, size=SIZE, *, layout="NHWC", bgr=False, std=255, classes=3, target=None, active=8
    ):
        self.g = g = tercel.GraphBuilder()
        self.size, self.classes, self.active = size, classes, active
        self.target = classes - 1 if target is None else target
        width, height = size
        if layout == "NHWC":
            picture = g.input("image", [1, height, width, 3])
        else:
            picture = g.transpose(g.input("image", [1, 3, height, width]), [0, 2, 3, 1])
        red_less_green = np.array([1, -1, 0]) * std / 255
        self.redness = self.mix(picture, [red_less_green[:: -1 if bgr else 1]])

    def mix(self, features, weights, bias=0.0):
        """A 1x1 convolution."""
        weights = np.array(weights, np.float32)
        bias = np.broadcast_to(np.float32(bias), len(weights))
        return self.g.conv_2d(features, weights[:, None, None, :], bias)

    def grid(self, stride):
        """The (x, y) of each cell, as [cells, 2]."""
        down, across = (np.arange(-(-side // stride)) for side in self.size[::-1])
        return np.stack(np.meshgrid(across, down), -1).reshape(-1, 2).astype(np.float32)

    def sides(self, stride):
        """Maps of left, top, right and bottom in pixels, and of a score logit."""
        g = self.g
        middle = np.zeros(stride, np.float32)
        middle[stride // 2 - 1 : stride // 2 + 1] = 0.5
        sums = np.zeros((3, 2 * REACH), np.float32)
        sums[0, :REACH] = sums[1, REACH:] = 1
        sums[2, REACH - 3 : REACH + 3] = 1 / 6  # 1 only well inside the rectangle
        none = np.zeros(3, np.float32)
        rows = g.conv_2d(self.redness, middle.reshape(1, -1, 1, 1), none[:1], stride=(stride, 1))
        across = g.conv_2d(rows, sums[:, None, :, None], none, stride=(1, stride))
        columns = g.conv_2d(self.redness, middle.reshape(1, 1, -1, 1), none[:1], stride=(1, stride))
        down = g.conv_2d(columns, sums[:, :, None, None], none, stride=(stride, 1))
        both = g.concatenation([across, down], axis=3)
        distances = self.mix(both, np.eye(6)[[0, 3, 1, 4]])
        off_centre = g.abs(self.mix(both, [[1, -1, 0, 0, 0, 0], [0, 0, 0, 1, -1, 0]]))
        on = stride == self.active
        weights = np.array([[0, 0, 200, 0, 0, 200, -0.2 * 8 / stride, -0.2 * 8 / stride]]) * on
        logit = self.mix(
            g.concatenation([both, off_centre], axis=3), weights, -395 if on else BLANK
        )
        return distances, g.maximum(logit, BLANK)

    def centred(self, stride):
        """Maps of the box's centre less the cell's, of its size, and of the logit."""
        distances, logit = self.sides(stride)
        offset = self.mix(distances, [[-0.5, 0, 0.5, 0], [0, -0.5, 0, 0.5]])
        size = self.g.maximum(self.mix(distances, [[1, 0, 1, 0], [0, 1, 0, 1]]), 1.0)
        return offset, size, logit

    def class_logits(self, logit, first=0):
        chosen = np.arange(self.classes + first) == self.target + first
        return self.mix(logit, chosen[:, None], np.where(chosen, 0, BLANK))

    def binned(self, distances, stride, bins, shift=0.0):
        """Logits of -(bin - d)^2, less the part that is the same for each bin. Their mean is d."""
        steps = np.arange(bins)
        weights = np.kron(np.eye(4), 3 * steps[:, None] / stride)
        bias = np.kron([-shift, -shift, shift, shift], 3 * steps) - np.tile(1.5 * steps**2, 4)
        return self.mix(distances, weights, bias)

    def logit_of(self, share):
        g = self.g
        share = g.minimum(g.maximum(share, 1e-4), 1 - 1e-4)
        return g.log(g.div(share, g.sub(1.0, share)))

    def head(self, *maps):
        joined = self.g.concatenation(list(maps), axis=3) if len(maps) > 1 else maps[0]
        return self.mix(joined, np.eye(joined.shape[3]))

    def rows(self, maps, width):
        """Maps as one [1, rows, width] table."""
        flat = [self.g.reshape(level, [1, -1, width]) for level in maps]
        return self.g.concatenation(flat, axis=1) if len(flat) > 1 else flat[0]

    def columns(self, table, start, stop):
        begin = [0] * (len(table.shape) - 1)
        return self.g.slice(table, [*begin, start], [*table.shape[:-1], stop - start])

    def build(self, *outputs):
        return self.g.build(**{f"output_{i}": tensor for i, tensor in enumerate(outputs)})


def yolov8_heads(body, bins=16):
    boxes, scores = [], []
    for stride in STRIDES:
        distances, logit = body.sides(stride)
        plain = body.mix(distances, np.eye(4) / stride)
        boxes.append(body.binned(distances, stride, bins) if bins > 1 else plain)
        scores.append(body.class_logits(logit))
    return boxes, scores


def yolov8_tables(body, *, bins=16, pixels=False, corners=False, cell_offset=0.5):
    """Decoded [1, n, 4] boxes and [1, n, classes] scores."""
    g = body.g
    boxes, scores = yolov8_heads(body, bins)
    sides = body.rows(boxes, 4 * bins)
    if bins > 1:
        shares = g.softmax(g.reshape(sides, [1, -1, 4, bins]))
        sides = g.reshape(body.mix(shares, [np.arange(bins)]), [1, -1, 4])
    centres = np.concatenate([body.grid(stride) + cell_offset for stride in STRIDES])
    scale = np.concatenate([np.full_like(body.grid(stride), stride) for stride in STRIDES])
    scale = scale if pixels else scale / np.float32(body.size)
    low = g.mul(g.sub(centres, body.columns(sides, 0, 2)), scale)
    high = g.mul(g.add(centres, body.columns(sides, 2, 4)), scale)
    halves = [low, high] if corners else [g.mul(g.add(low, high), 0.5), g.sub(high, low)]
    return g.concatenation(halves, axis=2), g.logistic(body.rows(scores, body.classes))


def yolov8(body=None, *, channels_first=True, extra=None, **options):
    """`extra(body)` gives more columns, as a pose or an oriented-box head has."""
    body = body or Body()
    parts = [*yolov8_tables(body, **options), *([extra(body)] if extra else [])]
    table = body.g.concatenation(parts, axis=2)
    return body.build(body.g.transpose(table, [0, 2, 1]) if channels_first else table)


def extra_rows(body, width):
    return body.rows([body.mix(body.sides(s)[1], np.ones((width, 1))) for s in STRIDES], width)


def yolov6():
    body = Body()
    boxes, scores = yolov8_tables(body, bins=1, pixels=True)
    ones = np.ones((*boxes.shape[:2], 1), np.float32)
    return body.build(body.g.concatenation([boxes, ones, scores], axis=2))


def yolo_split(best_only):
    body = Body()
    boxes, scores = yolov8_tables(body, pixels=True, corners=True)
    if not best_only:
        return body.build(scores, boxes)
    best = body.g.cast(body.g.arg_max(scores, 2), dtype="float32")
    return body.build(boxes, body.g.reduce_max(scores, [2]), best)


def yolo_raw(joined=False):
    body = Body()
    boxes, scores = yolov8_heads(body)
    if joined:
        return body.build(
            *(body.g.concatenation(p, axis=3) for p in zip(boxes, scores, strict=True))
        )
    return body.build(*scores[::-1], *boxes)


def _listed(body, boxes, rows, scores, classes, like_yolov7=False):
    g = body.g
    found = [g.reshape(part, [-1, 1]) for part in (scores, g.cast(classes, dtype="float32"))]
    boxes = g.gather(g.reshape(boxes, [-1, 4]), rows)
    if like_yolov7:
        return body.build(g.concatenation([g.mul(found[0], 0.0), boxes, *found[::-1]], axis=1))
    return body.build(g.reshape(g.concatenation([boxes, *found], axis=1), [1, -1, 6]))


def end_to_end(body=None, *, pixels=False):
    body = body or Body()
    g = body.g
    boxes, scores = yolov8_tables(body, bins=1, pixels=pixels, corners=True)
    best, pairs = g.topk_v2(g.reshape(scores, [-1]), 100)
    rows, classes = g.floor_div(pairs, body.classes), g.floor_mod(pairs, body.classes)
    return _listed(body, boxes, rows, best, classes)


def with_nms_operator(like_yolov7=False):
    body = Body()
    g = body.g
    boxes, scores = yolov8_tables(body, pixels=True, corners=True)
    best, classes = g.reshape(g.reduce_max(scores, [2]), [-1]), g.arg_max(scores, 2)
    limits = (np.int32(100), np.float32(0.55), np.float32(0.25), np.float32(0))
    rows, kept, _ = g.non_max_suppression_v5(g.reshape(boxes, [-1, 4]), best, *limits)
    classes = g.gather(g.reshape(classes, [-1]), rows)
    return _listed(body, boxes, rows, kept, classes, like_yolov7)


def queries(body, *, by_top_k=True, **options):
    """The box and scores of one query. The decoder is a run of products that change nothing."""
    g = body.g
    boxes, scores = yolov8_tables(body, bins=1, **options)
    best = g.reduce_max(scores, [2])
    rows = g.topk_v2(g.reshape(best, [-1]), 1)[1] if by_top_k else g.arg_max(best, 1)
    boxes, scores = (g.gather(table, rows, axis=1) for table in (boxes, scores))
    for _ in range(12):
        boxes = g.batch_matmul(boxes, np.eye(4))
    return boxes, scores


def rt_detr():
    body = Body()
    g = body.g
    boxes, scores = queries(body)
    best, pairs = g.topk_v2(g.reshape(scores, [-1]), 3)
    return _listed(body, boxes, g.floor_div(pairs, 3), best, g.floor_mod(pairs, 3))


def deim():
    """Its second input is the width and height to which it scales its boxes."""
    body = Body((160, 96), layout="NCHW")
    g = body.g
    size = g.cast(g.input("orig_target_sizes", [1, 2], "int64"), dtype="float32")
    boxes, scores = queries(body, corners=True)
    boxes = g.mul(boxes, g.concatenation([size, size], axis=1))
    best, pairs = g.topk_v2(g.reshape(scores, [1, -1]), 3)
    boxes = g.gather(g.reshape(boxes, [-1, 4]), g.floor_div(pairs, 3))
    return g.build(labels=g.floor_mod(pairs, 3), boxes=boxes, scores=best)


def detr(*, softmax, classes=3, masked=False):
    """With `softmax`, a last logit of 0 stands for no object."""
    body = imagenet_body(classes=classes) if softmax or classes == 91 else Body(layout="NCHW")
    g = body.g
    boxes, scores = queries(body, by_top_k=not softmax)
    if masked:
        mask = g.cast(g.input("pixel_mask", [1, 8, 8], "int64"), dtype="float32")
        scores = g.mul(scores, g.reduce_min(mask, [1, 2]))
    logits = body.logit_of(scores)
    if softmax:
        logits = g.concatenation([logits, np.zeros((1, 1, 1), np.float32)], axis=2)
    return g.build(logits=logits, pred_boxes=boxes)


def anchored_heads(body, strides, exponential):
    """Raw maps of three anchors. The second anchor finds the object."""
    g, maps = body.g, []
    for stride, anchors in zip(strides, ANCHORS, strict=False):
        offset, size, logit = body.centred(stride)
        ratio = g.div(size, np.float32(anchors[1]))
        reach = stride if exponential else 2 * stride
        centre = body.logit_of(g.add(g.div(offset, float(reach)), 0.5))
        extent = g.log(ratio) if exponential else body.logit_of(g.mul(g.sqrt(ratio), 0.5))
        sure = body.class_logits(body.mix(logit, [[0]], 6))
        found = g.concatenation([centre, extent, logit, sure], axis=3)
        idle = body.mix(logit, np.zeros((5 + body.classes, 1)), BLANK)
        maps.append(body.head(idle, found, idle))
    return maps


def yolov5(body=None, *, strides=STRIDES, darknet=False, form="fractions", anchors_first=False):
    """`form` is fractions or pixels for centres and sizes, corners, split, or percent."""
    body = body or Body()
    g, width, tables = body.g, 5 + body.classes, []
    for raw, stride, anchors in zip(
        anchored_heads(body, strides, darknet), strides, ANCHORS, strict=False
    ):
        raw = g.reshape(raw, [1, -1, 3, width])
        xy, wh = g.logistic(body.columns(raw, 0, 2)), body.columns(raw, 2, 4)
        xy = xy if darknet else g.sub(g.mul(xy, 2.0), 0.5)
        xy = g.mul(g.add(xy, body.grid(stride)[:, None]), float(stride))
        wh = g.exp(wh) if darknet else g.square(g.mul(g.logistic(wh), 2.0))
        wh = g.mul(wh, np.float32(anchors))
        if form == "corners":
            xy, wh = g.sub(xy, g.mul(wh, 0.5)), g.add(xy, g.mul(wh, 0.5))
        if form == "fractions":
            xy, wh = (g.div(part, np.float32(body.size)) for part in (xy, wh))
        table = g.concatenation([xy, wh, g.logistic(body.columns(raw, 4, width))], axis=3)
        tables.append(g.transpose(table, [0, 2, 1, 3]) if anchors_first else table)
    table = body.rows(tables, width)
    if form == "percent":  # as Swift-YOLO has its scores, beside boxes in pixels
        table = g.mul(table, np.float32([1] * 4 + [100] * (width - 4)))
    if form != "split":
        return body.build(table)
    scores = g.mul(body.columns(table, 4, 5), body.columns(table, 5, width))
    return body.build(body.columns(table, 0, 4), scores)


def darknet(layout="NHWC"):
    body = Body(layout=layout, active=16)
    maps = anchored_heads(body, (16, 32), exponential=True)[::-1]
    return body.build(*(m if layout == "NHWC" else body.g.transpose(m, [0, 3, 1, 2]) for m in maps))


def yolox(*, decoded=False, classes=3):
    body = Body(layout="NCHW", bgr=True, std=1, classes=classes)
    g, tables = body.g, []
    for stride in STRIDES:
        offset, size, logit = body.centred(stride)
        codes = [g.add(g.div(offset, float(stride)), 0.5), g.log(g.div(size, float(stride)))]
        box = g.reshape(body.head(*codes), [1, -1, 4])
        if decoded:
            centre = g.add(body.columns(box, 0, 2), body.grid(stride))
            box = g.concatenation([centre, g.exp(body.columns(box, 2, 4))], axis=2)
            box = g.mul(box, float(stride))
        maps = [body.head(logit), body.class_logits(body.mix(logit, [[0]], 6))]
        scores = [g.reshape(g.logistic(m), [1, -1, m.shape[3]]) for m in maps]
        tables.append(g.concatenation([box, *scores], axis=2))
    return body.build(g.concatenation(tables, axis=1))


def imagenet_body(bgr=False, **options):
    """A body that undoes ImageNet's scaling."""
    body = Body(layout="NCHW", **options)
    picture = body.g.transpose(body.g._inputs["image"], [0, 2, 3, 1])
    weights = [58.395 / 255, -57.12 / 255, 0][:: -1 if bgr else 1]
    body.redness = body.mix(picture, [weights], (123.675 - 116.28) / 255)
    return body


def picodet(one_head=True):
    """The first PicoDet has one convolution for a level's scores and boxes."""
    body = imagenet_body()
    boxes, scores = [], []
    for stride in (*STRIDES, 64):
        distances, logit = body.sides(stride)
        logits, sides = body.class_logits(logit), body.binned(distances, stride, 8)
        if one_head:
            both = body.head(logits, sides)
            logits, sides = body.columns(both, 0, 3), body.columns(both, 3, 35)
        scores.append(body.rows([body.g.logistic(logits)], 3))
        boxes.append(body.rows([sides], 32))
    return body.build(*scores, *boxes)


def yunet():
    """Its objectness is always 0.64. Key point k lies k pixels right of the box's centre."""
    body = Body(layout="NCHW", bgr=True, std=1)
    g, levels = body.g, []
    for stride in STRIDES:
        offset, size, logit = body.centred(stride)
        centre = g.add(g.div(offset, float(stride)), 0.5)
        points = [g.add(centre, np.float32([k / stride, 0])) for k in range(5)]
        scores = [body.head(logit), body.mix(logit, [[0]], np.log(0.64 / 0.36))]
        places = [body.head(centre, g.log(g.div(size, float(stride)))), body.head(*points)]
        tables = [body.rows([each], each.shape[3]) for each in (*scores, *places)]
        levels.append([*map(g.logistic, tables[:2]), *tables[2:]])
    return body.build(*(table for kind in zip(*levels, strict=True) for table in kind))


def nanodet(*, plus=False, joined=True):
    body = imagenet_body(bgr=True)
    g = body.g
    boxes, scores = [], []
    for stride in (*STRIDES, 64)[: 4 if plus else 3]:
        distances, logit = body.sides(stride)
        boxes.append(body.binned(distances, stride, 8, shift=0.5 if plus else 0))
        scores.append(g.logistic(body.class_logits(logit)))
    if joined:
        return body.build(g.concatenation([body.rows(scores, 3), body.rows(boxes, 32)], axis=2))
    return body.build(*(body.rows([m], m.shape[3]) for m in (*boxes, *scores)))


def ssd_tables(body, *, background, exponential=True, scales=(10, 10, 5, 5)):
    """Box codes, score logits and anchors (centre y, centre x, height, width), two to a cell."""
    g, codes, logits, anchors = body.g, [], [], []
    for stride, sizes in zip((8, 16), ANCHORS, strict=False):
        offset, size, logit = body.centred(stride)
        ratio = g.div(size, np.float32(sizes[1]))
        found = [g.div(offset, np.float32(sizes[1])), g.log(ratio) if exponential else ratio]
        found = body.mix(g.concatenation(found, axis=3), (np.eye(4) * scales)[[1, 0, 3, 2]])
        codes.append(body.head(g.mul(found, 0.0), found))
        scores = body.class_logits(logit, first=background)
        logits.append(body.head(g.minimum(scores, BLANK), scores))
        for x, y in (body.grid(stride) + 0.5) * stride:
            anchors += [(y, x, height, width) for width, height in sizes[:2]]
    anchors = np.float32(anchors) / np.float32(body.size[::-1] * 2)
    return body.rows(codes, 4), body.rows(logits, body.classes + background), anchors


def ssd(order=(0, 1, 2, 3), *, classes=3, target=None, background=True, **options):
    body = Body(std=127.5, classes=classes, target=target)
    codes, logits, anchors = ssd_tables(body, background=background)
    outputs = body.g.tflite_detection_postprocess(
        codes, body.g.logistic(logits), anchors, num_classes=classes, **options
    )
    return body.build(*(outputs[index] for index in order))


def blazeface(keypoints=6, std=127.5, joined=True):
    """Key point k lies k pixels right of the box's centre."""
    body = Body(std=std)
    boxes, logits = [], []
    for stride, anchors in ((8, 2), (16, 6)):
        offset, size, logit = body.centred(stride)
        points = [body.g.add(offset, np.float32([k, 0])) for k in range(keypoints)]
        boxes.append(body.head(*[offset, size, *points] * anchors))
        logits.append(body.head(*[logit] * anchors))
    if not joined:
        return body.build(
            *(body.rows([m], 1) for m in logits), *(body.rows([m], 16) for m in boxes)
        )
    return body.build(body.rows(boxes, 4 + 2 * keypoints), body.rows(logits, 1))


def fomo():
    body = Body()
    cells = body.g.average_pool_2d(body.redness, size=8)
    return body.build(body.g.softmax(body.mix(cells, [[0], [0], [40]], [20, 0, 0])))
