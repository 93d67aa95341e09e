"""SetFit on the standard draws, with its published recipe. Needs `pip install setfit`.

python -m experiments.peers.setfit_accuracy imdb nsmc --per-class 10
"""

import argparse
import tempfile
from functools import partial
from itertools import product

from datasets import Dataset
from setfit import SetFitModel, Trainer, TrainingArguments

from experiments.draws import load_draw
from experiments.runner import run_once

ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


def fit_setfit(labeled, encoder, seed):
    """20 pairs of each sign per text, one epoch in batches of 16, then a logistic head."""
    model = SetFitModel.from_pretrained(encoder)
    model.model_body.max_seq_length = 256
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
        rows = Dataset.from_pandas(labeled, preserve_index=False)
        Trainer(model, arguments, train_dataset=rows).train()
    return model


def measure(data, per_class, draw):
    labeled, _, test = load_draw(data, per_class, draw)
    encoder = MULTILINGUAL if data == "nsmc" else ENGLISH
    predicted = fit_setfit(labeled, encoder, draw).predict(test.text.tolist())
    return {"encoder": encoder, "accuracy": round(100 * (test.label == list(predicted)).mean(), 2)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="+")
    parser.add_argument("--per-class", type=int, default=10)
    parser.add_argument("--draws", type=int, nargs="+", default=[0, 1, 2])
    args = parser.parse_args()
    for draw, data in product(args.draws, args.data):
        cell = {"data": data, "per_class": args.per_class, "draw": draw}
        run_once("setfit", cell, partial(measure, **cell))
