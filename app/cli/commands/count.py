"""`tercel count`"""

import json
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

from tercel.app.cli.output.totals import format_totals
from tercel.app.cli.parsing.declaring import Argument
from tercel.app.cli.parsing.parameters import Json
from tercel.common.errors import UsageError
from tercel.common.options import Option
from tercel.common.values import Share

_RECORDS = "A .jsonl file from detect or batch, or - for standard input."
_SEVERAL = "give one .jsonl file, or join several with cat and give -."
_SCENE = "The lines and zones to count, as YAML."
_SCORE = "For records without tracks: the lowest score that starts one. Default: any."


def command(
    records: Annotated[str, Argument("RECORDS", _RECORDS, _SEVERAL)],
    *,
    scene: Annotated[Path, Option(_SCENE, "FILE")],
    score: Annotated[Share | None, Option(_SCORE, "S")] = None,
    as_json: Json = False,
) -> None:
    """Count crossings and visits again from saved records, without the model."""
    from tercel.app.tools.recount import RecordsError, recount
    from tercel.common.text import printable
    from tercel.postprocess.scene.files import read_scene

    shapes = read_scene(scene)
    if not shapes.counts:
        raise UsageError(f"{shapes.where} has nothing to count; add lines or zones to it.")
    name = "Standard input" if records == "-" else printable(records)
    try:
        with nullcontext(sys.stdin.buffer) if records == "-" else Path(records).open("rb") as file:
            totals = recount(file, name, shapes, score)
    except IsADirectoryError:
        raise RecordsError(f"{name} is a folder; {_SEVERAL}") from None
    except OSError as error:
        raise RecordsError(f"Cannot read {name} ({error.strerror}); check its path.") from None
    print(json.dumps(totals) if as_json else format_totals(totals))
