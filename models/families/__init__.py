"""One file for each family of detectors, found by being in this folder.

Each has `propose(evidence) -> Draft | None`, which describes a model in the terms of a recipe.
"""

import pkgutil
from importlib import import_module

from tercel.models.draft import Draft
from tercel.models.evidence import Evidence


def _modules() -> list[str]:
    return sorted(module.name for module in pkgutil.iter_modules(__path__))


def family_names() -> list[str]:
    return [name.replace("_", "-") for name in _modules()]


def proposals(evidence: Evidence) -> list[Draft]:
    drafts = (import_module(f"{__name__}.{name}").propose(evidence) for name in _modules())
    return [draft for draft in drafts if draft is not None]
