"""Clocks that the benchmarks share."""

import os
import statistics
import subprocess
import sys
import time

import jax

CORES = len(os.sched_getaffinity(0))


def machine():
    return {"device": jax.devices()[0].device_kind, "cores": CORES}


def timed(function, *arguments):
    start = time.perf_counter()
    return function(*arguments), time.perf_counter() - start


def warm_seconds(function, repeats=3):
    """The median of some calls, after one to warm up."""
    return statistics.median([timed(function)[1] for _ in range(repeats + 1)][1:])


def python(*arguments):
    """The seconds and the peak megabytes of a new Python process."""
    start, command = time.perf_counter(), [sys.executable, *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise subprocess.CalledProcessError(status, command)
    return {"s": round(time.perf_counter() - start, 1), "mb": usage.ru_maxrss // 1024}


def command(*arguments):
    return python("-m", "lsl_jax", *arguments)
