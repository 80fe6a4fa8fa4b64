"""How to feed a picture to any network that takes one, whether or not it is a detector."""

from tercel.inference.passes.specialize import specialize
from tercel.inference.reader import Model
from tercel.models import families
from tercel.models.draft import Choice, Draft
from tercel.models.evidence import Evidence
from tercel.models.feeding import choose_other_input
from tercel.models.metadata import read_metadata
from tercel.models.other_tasks import other_task
from tercel.models.recipe import InputRecipe, RecipeError
from tercel.models.recipe_file import RecipeFile


def choose_picture_input(
    model: Model, written: RecipeFile | None
) -> tuple[InputRecipe, list[Choice]]:
    """The settings, and the reasons for them. Of a recipe only `family` and `input` count."""
    metadata = read_metadata(model.content, model.metadata.get("TFLITE_METADATA"))
    evidence = Evidence(model.name, specialize(model.graph), metadata)
    given = written.settings if written else {}
    family = given.get("family", "").lower()
    drafts = [] if other_task(evidence) else families.proposals(evidence)
    fitting = [draft for draft in drafts if (draft.family == family if family else draft.likely)]

    draft = Draft("custom", "only its input matters")
    if len(fitting) == 1:
        draft.choices += [choice for choice in fitting[0].choices if _is_input(*choice.settings)]
    else:
        choose_other_input(draft, evidence)
    draft.choose("from the recipe", {key: given[key] for key in given if _is_input(key)})
    draft.output("they are not read", tensors=())
    try:
        spec = draft.recipe().input
        if spec.shape_for(evidence.size) != evidence.input.shape:
            shape = list(evidence.input.shape)
            raise RecipeError(f"input.layout and input.colour do not fit the input {shape}")
    except RecipeError as error:
        source = written.path if written else model.name
        raise RecipeError(f"{source} cannot be used: {error}; correct it.") from None
    return spec, [choice for choice in draft.choices if _is_input(*choice.settings)]


def _is_input(*keys: str) -> bool:
    return all(key.startswith("input.") for key in keys)
