"""COCO's 80 classes. Its ids run to 90 with ten unused, and a model may have 80 or 90."""

from collections.abc import Sequence

UNUSED = "???"  # holds the place of an id without a class

NAMES = tuple(
    """person, bicycle, car, motorcycle, airplane, bus, train, truck, boat, traffic light,
    fire hydrant, stop sign, parking meter, bench, bird, cat, dog, horse, sheep, cow, elephant,
    bear, zebra, giraffe, backpack, umbrella, handbag, tie, suitcase, frisbee, skis, snowboard,
    sports ball, kite, baseball bat, baseball glove, skateboard, surfboard, tennis racket, bottle,
    wine glass, cup, fork, knife, spoon, bowl, banana, apple, sandwich, orange, broccoli, carrot,
    hot dog, pizza, donut, cake, chair, couch, potted plant, bed, dining table, toilet, tv, laptop,
    mouse, remote, keyboard, cell phone, microwave, oven, toaster, sink, refrigerator, book, clock,
    vase, scissors, teddy bear, hair drier, toothbrush""".replace("\n    ", " ").split(", ")
)
IDS = tuple(n for n in range(1, 91) if n not in (12, 26, 29, 30, 45, 66, 68, 69, 71, 83))
# Darknet and Pascal VOC spell six of the names in their own way.
ALIASES = {
    "aeroplane": "airplane",
    "diningtable": "dining table",
    "motorbike": "motorcycle",
    "pottedplant": "potted plant",
    "sofa": "couch",
    "tvmonitor": "tv",
}


def for_classes(count: int | None, names: Sequence[str] = NAMES) -> list[str] | None:
    """The 80 `names` by class id, for a model of 80 or of 90 classes."""
    if count == 90:
        by_id = dict(zip(IDS, names, strict=True))
        return [by_id.get(number, UNUSED) for number in range(1, 91)]
    return list(names) if count == 80 else None


def used_names(names: Sequence[str]) -> list[str] | None:
    """The 80 real names in a list of COCO's 80 or 90, or None if it is some other list."""
    if len(names) in (90, 91):  # the paper's list has a 91st name, which was never annotated
        names = [names[number - 1] for number in IDS]
    if len(names) != 80:
        return None
    same = sum(name.casefold() == known for name, known in zip(names, NAMES, strict=True))
    return list(names) if same >= 60 else None  # spellings differ
