"""Whole fits and batch prediction beside SetFit, on AG News at 10 labels a class.

    python -m benchmarks.few_label

Fit times count loading the encoder, tokenizing and compiling. Run it on an idle machine.
"""

from benchmarks.timing import machine, timed
from experiments.draws import load_draw
from experiments.peers.setfit_accuracy import ENGLISH, fit_setfit
from experiments.runner import run_once
from lsl_jax import FewLabelClassifier

TEXTS = 1500


def measure():
    labeled, pool, test = load_draw("ag_news", 10, 0)
    texts = test.text[:TEXTS].tolist()
    fits = {
        "quick": lambda: FewLabelClassifier(effort="quick").fit(labeled.text, labeled.label, pool),
        "setfit": lambda: fit_setfit(labeled, ENGLISH, 0),
    }
    results = {}
    for name, fit in fits.items():
        model, seconds = timed(fit)
        model.predict(texts[:200])
        rate = TEXTS / timed(model.predict, texts)[1]
        results |= {f"{name}_fit_s": round(seconds, 1), f"{name}_texts_per_s": round(rate)}
    return results


if __name__ == "__main__":
    run_once("few_label_speed", machine(), measure)
