"""Which of a data set's categories each class of a model stands for."""

import logging
from collections.abc import Iterable, Sequence

from tercel.app.detection.finder import Finder
from tercel.app.tools.evaluation.annotations import AnnotationError, Annotations
from tercel.models.labels import coco
from tercel.models.labels.classes import spelling

logger = logging.getLogger(__name__)


def scored_categories(finder: Finder, annotations: Annotations) -> dict[int, int]:
    """The category id of each class id that has one, and that the finder keeps."""
    model = finder.model.recognition.evidence.name
    matched = _match(model, finder.labels, annotations)
    used = {annotation.category_id for annotation in annotations.objects}
    if finder.class_ids:
        matched = {i: category for i, category in matched.items() if i in finder.class_ids}
    elif missed := used - {*matched.values()}:
        names = _some(category.name for category in annotations.categories if category.id in missed)
        logger.warning("Left out, since %s has no such class: %s.", model, names)
    if not {a.category_id for a in annotations.objects if not a.iscrowd} & {*matched.values()}:
        raise AnnotationError(f"{annotations.path} has no object of these classes; choose others.")
    return matched


def _match(model: str, labels: Sequence[str], annotations: Annotations) -> dict[int, int]:
    """Names decide, so 80 and 90 classes both come out right."""
    categories = annotations.categories
    used = {annotation.category_id for annotation in annotations.objects}
    # Some tools add an empty parent category under the name of a real one, so those go first.
    in_order = sorted(categories, key=lambda category: category.id in used)
    by_name = {_canonical(category.name): category.id for category in in_order}
    # A data set may have both `Car` and `car`, and then so has a model that was trained on it.
    exact = {category.name: category.id for category in categories if category.id in used}

    def match(names: Sequence[str]) -> dict[int, int]:
        return {
            i: exact.get(name, by_name[key])
            for i, name in enumerate(names)
            if (key := _canonical(name)) in by_name
        }

    matched = match(labels)
    standard = coco.for_classes(len(labels))
    if standard and len(matched) < len(match(standard)) / 2 and by_name.keys() <= set(coco.NAMES):
        logger.warning("The names of %s are not COCO's, so its classes go by COCO's order.", model)
        return match(standard)
    if matched:
        return matched
    names = [category.name for category in categories]
    for owner, own_names in ((model, labels), (annotations.path, names)):
        if len(labels) == len(names) and all(map(str.isdecimal, own_names)):
            logger.warning("%s has no class names, so classes are matched by their order.", owner)
            return dict(enumerate(sorted(category.id for category in categories)))
    raise AnnotationError(
        f"No class of {model} ({_some(labels)}) has the name of one in {annotations.path}"
        f" ({_some(names)}); give the same names with --labels."
    )


def _canonical(name: str) -> str:
    return coco.ALIASES.get(spelling(name), spelling(name))


def _some(names: Iterable[str]) -> str:
    listed = list(names)
    return ", ".join(listed[:5]) + (", ..." if len(listed) > 5 else "")
