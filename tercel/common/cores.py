"""How many cores this process may use."""

import os


def available_cores(at_most: int | None = None) -> int:
    """Follows `taskset` and a container's cpuset, where the system tells of them."""
    has_affinity = hasattr(os, "sched_getaffinity")
    cores = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
    return min(at_most or cores, cores)
