"""`tercel.detect`"""

from collections.abc import Generator, Sequence
from typing import Any

from tercel.app.options.pipeline import PipelineOptions
from tercel.app.pipeline.pipeline import PathLike, Pipeline
from tercel.common.options import takes
from tercel.postprocess.result import Result


@takes(PipelineOptions)
def detect(
    source: PathLike | int,
    model: PathLike | None = None,
    *,
    output: PathLike | Sequence[PathLike] = (),
    **options: Any,
) -> Generator[Result, None, None]:
    """A `Result`, with its `frame`, `detections` and `events`, for each analysed frame of `source`.

    The keywords are the options of `tercel detect`. `scene` may also be a mapping of the file's
    form. Files in `output` are written as the results are taken, and finished when the loop ends.

    Raises:
        TercelError: at once, if the source, the model, the scene or an output is unusable.
    """
    given = PipelineOptions.given({"model": model, **options})

    def run() -> Generator[Any, None, None]:
        with Pipeline(source, given, output) as pipeline:
            yield None
            yield from pipeline.results()

    results = run()
    next(results)  # from here on, dropping the generator releases the camera
    return results
