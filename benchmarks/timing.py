"""Clocks that the benchmarks share."""

import os
import statistics
import subprocess
import sys
import time

import jax

CORES = len(os.sched_getaffinity(0))
_MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
"""A child inherits its parent's peak memory, so a small process stands between."""


def machine():
    return {"device": jax.devices()[0].device_kind, "cores": CORES}


def timed(function, *arguments):
    start = time.perf_counter()
    return function(*arguments), time.perf_counter() - start


def warm_seconds(function, repeats=3):
    """The median of some calls, after one to warm up."""
    return statistics.median([timed(function)[1] for _ in range(repeats + 1)][1:])


def command(*arguments):
    """The seconds and the peak megabytes of an `lsl-jax` command."""
    line = [sys.executable, "-c", _MEASURE, sys.executable, "-m", "lsl_jax", *map(str, arguments)]
    kilobytes, seconds = timed(subprocess.check_output, line)
    return {"s": round(seconds, 1), "mb": int(kilobytes) // 1024}
