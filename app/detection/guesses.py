"""Telling the user what was guessed about a model, and how to put it right."""

import logging
from pathlib import Path
from typing import Any

from tercel.models.recipe.files import as_yaml
from tercel.models.recognise.recognition import Recognition

logger = logging.getLogger(__name__)


def state_guesses(found: Recognition) -> None:
    name = Path(found.evidence.name).name
    settings = found.settings()
    guesses = []
    for choice in found.choices:
        if not choice.guess:
            continue
        if "labels" in choice.settings:
            logger.warning(
                "Guessed the labels of %s: %s. Use --labels to change them.", name, choice.reason
            )
        elif shown := [f"{k} {brief(settings[k])}" for k in choice.settings if k in settings]:
            guesses.append(f"{', '.join(shown)} ({choice.reason})")
    if guesses:
        logger.warning(
            "Guessed for %s: %s. To change that, edit what `tercel inspect MODEL --recipe` prints"
            " and pass it to -m.",
            name,
            "; ".join(guesses),
        )


def brief(value: Any, width: int = 60) -> str:
    text = as_yaml(value)
    return text if len(text) <= width else f"{text[: width - 3]}..."
