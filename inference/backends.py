"""The ways to run an operator. Importing this loads nothing heavy."""

from collections.abc import Iterable, Sequence

from tercel.common.errors import UsageError

BACKENDS = ("native", "reference")


def checked_backends(backend: str | Sequence[str]) -> tuple[str, ...]:
    names = backend.split(",") if isinstance(backend, str) else backend
    names = names if isinstance(names, Iterable) else [names]
    order = tuple(dict.fromkeys(str(name).strip() for name in names))
    unknown = [name for name in order if name not in BACKENDS]
    if unknown or not order:
        problem = f"There is no backend {unknown[0]!r}" if unknown else "No backend is given"
        raise UsageError(f"{problem}; choose from {', '.join(BACKENDS)}, in order of preference.")
    return order
