"""SetFit on the standard draws, with its published recipe. Needs `pip install setfit`.

python -m experiments.peers.setfit_accuracy sst2 trec --per-class 10 --encoder e5 --bfloat16
"""

import argparse
import tempfile
from functools import partial
from itertools import product

import torch
from datasets import Dataset
from setfit import SetFitModel, Trainer, TrainingArguments

from experiments.draws import load_draw
from experiments.runner import run_once

ENCODERS = {
    "e5": "intfloat/e5-small-v2",
    "minilm": "sentence-transformers/all-MiniLM-L6-v2",
    "multilingual": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
}


def prompted(texts, encoder):
    """E5 was trained with a prefix, which SetFit does not add."""
    return "query: " + texts if encoder == ENCODERS["e5"] else texts


def fit_setfit(labeled, encoder, seed, bfloat16=False):
    """20 pairs of each sign per text, one epoch in batches of 16, then a logistic head."""
    model = SetFitModel.from_pretrained(encoder)
    model.model_body.max_seq_length = 256
    layers = model.model_body[0].auto_model.encoder
    layers.forward = torch.autocast("cpu", enabled=bfloat16)(layers.forward)
    with tempfile.TemporaryDirectory() as folder:
        arguments = TrainingArguments(
            folder,
            batch_size=16,
            num_iterations=20,
            seed=seed,
            report_to="none",
            save_strategy="no",
            show_progress_bar=False,
        )
        labeled = labeled.assign(text=prompted(labeled.text, encoder))
        rows = Dataset.from_pandas(labeled, preserve_index=False)
        Trainer(model, arguments, train_dataset=rows).train()
    return model


def measure(data, per_class, draw, encoder, bfloat16):
    labeled, _, test = load_draw(data, per_class, draw)
    model = fit_setfit(labeled, encoder, draw, bfloat16)
    predicted = model.predict(prompted(test.text, encoder).tolist())
    accuracy = round(100 * (test.label == list(predicted)).mean(), 2)
    return {"bfloat16": bfloat16, "accuracy": accuracy}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="+")
    parser.add_argument("--per-class", type=int, default=10)
    parser.add_argument("--draws", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--encoder", choices=ENCODERS, default="e5")
    parser.add_argument("--bfloat16", action="store_true", help="for a CPU that has it")
    args = parser.parse_args()
    for draw, data in product(args.draws, args.data):
        cell = {"data": data, "per_class": args.per_class, "draw": draw}
        cell["encoder"] = ENCODERS[args.encoder]
        run_once("setfit", cell, partial(measure, **cell, bfloat16=args.bfloat16))
