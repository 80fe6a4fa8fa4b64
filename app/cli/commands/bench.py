"""`tercel bench`"""

import json
from collections.abc import Iterator
from typing import Annotated, Any

from tercel.app.cli.output.table import format_table
from tercel.app.cli.parsing.parameters import Inputs, Json, ModelArgument, Shapes
from tercel.app.options.detector import ExecutorOptions
from tercel.common.errors import UsageError
from tercel.common.options import Option
from tercel.common.text import counted
from tercel.common.values import Count


def command(
    model: ModelArgument,
    options: ExecutorOptions,
    runs: Annotated[Count, Option("Timed runs.", "N")] = 50,
    against: Annotated[str | None, Option("Time LiteRT too, in turns.", "litert")] = None,
    profile: Annotated[bool, Option("Time each layer.")] = False,
    inputs: Inputs = None,
    shapes: Shapes = None,
    as_json: Json = False,
) -> None:
    """Warm up and time a whole network, as exported. Inputs that are not given are noise."""
    if against not in (None, "litert"):
        raise UsageError(f"--against is {against!r}; give litert, the only rival.")
    from tercel.app.tools import benchmark
    from tercel.app.tools.tensors import files as tensor_files
    from tercel.inference.formats import read_model
    from tercel.inference.run.plans import plan_network
    from tercel.inference.run.runner import Runner
    from tercel.models.fetch.sources import model_file

    source = read_model(model_file(model))
    graph = source.graph
    given_shapes = tensor_files.parse_shapes(shapes or [], graph.inputs)
    given = tensor_files.load_inputs(inputs or [], graph.inputs, given_shapes, model)
    given_shapes |= {name: array.shape for name, array in given.items()}
    arrays = benchmark.sample_inputs(graph, given_shapes) | given
    plans = plan_network(graph, options.backend, options.threads)
    runner, threads = Runner(plans), plans.threads
    runner.run(arrays)

    contenders: dict[str, benchmark.Run] = {"tercel": lambda: runner.run(arrays)}
    if against:
        contenders["litert"] = benchmark.litert_run(source.content, graph, arrays, threads)
    report: dict[str, Any] = {
        "model": model,
        "cpu": benchmark.cpu_name(),
        "isa": plans.default.isa.name,
        "threads": threads,
        "runs": runs,
        "shapes": {name: list(array.shape) for name, array in arrays.items()},
        **benchmark.race(contenders, runs, threads),
    }
    if against:
        report["speedup"] = report["litert"]["median_ms"] / report["tercel"]["median_ms"]
    if profile:
        report["layers"] = benchmark.profile_layers(plans, arrays, runs)
    print(json.dumps(report) if as_json else "\n".join(_lines(report)))


def _lines(report: dict[str, Any]) -> Iterator[str]:
    if "layers" in report:
        heading = ("op", "operator", "kernel", "output", "ms", "GMAC/s", "of peak")
        yield format_table([heading, *map(_layer_row, report["layers"])], "><<<>>>") + "\n"
    effort = f"{counted(report['threads'], 'thread')}, {counted(report['runs'], 'run')}"
    yield f"{report['model']} on {report['cpu']} ({report['isa']}), {effort}"
    for key, name in (("tercel", "Tercel"), ("litert", "LiteRT")):
        if times := report.get(key):
            spread = f"{times['min_ms']:.3f} to {times['max_ms']:.3f}"
            yield f"{name}  {times['median_ms']:8.3f} ms  (median; {spread})"
    if "speedup" in report:
        yield f"Tercel is {report['speedup']:.2f}x as fast as LiteRT"


def _layer_row(layer: dict[str, Any]) -> tuple[str, ...]:
    share = layer["share_of_peak"]
    return (
        str(layer["index"]) if layer["index"] >= 0 else "",
        layer["op"],
        layer["kernel"] or layer["backend"],
        "x".join(map(str, layer["shape"])),
        f"{layer['ms']:.3f}",
        f"{layer['gmac_per_s']:.1f}" if layer["macs"] else "",
        "" if share is None else f"{share:.0%}",
    )
