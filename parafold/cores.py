"""How many cores a stage may use."""

import os


def usable_cpus() -> int:
    """The cores that this process may run on, which a scheduler may have narrowed."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
