"""One host of several: it fits each job, stopping once, and prints what it ends with."""

import json
import signal
import sys

import jax

from lsl_jax import Run, start_hosts
from lsl_jax.errors import Stopped
from lsl_jax.recipes import finetuning
from tests.jobs import JOBS, outputs

coordinator, host, encoder, folder = sys.argv[1:]
start_hosts(coordinator, 2, int(host))
seen, pack, packed = {"devices": jax.device_count()}, finetuning.pack, []


def counted(tokens, plan, *others):
    packed.append(int((plan > 0).sum()))
    if len(packed) == 30 and host == "1":
        signal.raise_signal(signal.SIGTERM)
    return pack(tokens, plan, *others)


finetuning.pack = counted
try:
    with Run(folder):
        JOBS["few-label"](encoder)
except Stopped:
    seen["stopped"] = True
with Run(folder, metrics=f"{folder}/metrics.jsonl"):
    for name, fit in JOBS.items():
        model = fit(encoder)
        model.save(f"{folder}/{name}")
        seen[name] = [outputs(model).tolist(), getattr(model, "class_words_", None)]
print(json.dumps(seen | {"packed": sum(packed)}))
