"""`tercel bench`: the time of a network, of a rival runtime, or of a whole detector."""

from tercel.app.tools.benchmark.timing import Run, cpu_name, race, sample_inputs

__all__ = ["Run", "cpu_name", "race", "sample_inputs"]
