"""skada's shallow methods on the two table sets, before a logistic regression on standard scores.

python -m experiments.peers.skada_tables
"""

import warnings
from functools import partial

import numpy as np
import skada
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from experiments.domains import TABLES, domain_pairs, load_pair, score
from experiments.runner import run_once, summary

METHODS = {
    "source-only": None,
    "coral": skada.CORAL,
    "linear-ot": skada.LinearOTMapping,
    "subspace": skada.SubspaceAlignment,
}


def measure(data, source, target, method):
    rows, labels, target_rows, truth = load_pair(data, source, target)
    both = make_pipeline(SimpleImputer(), StandardScaler()).fit_transform(
        np.vstack([rows, target_rows])
    )
    classes, numbers = np.unique(labels, return_inverse=True)
    model, new = LogisticRegression(max_iter=1000), both[len(rows) :]
    if METHODS[method] is None:
        return score(data, truth, classes[model.fit(both[: len(rows)], numbers).predict(new)])
    options = {"n_components": min(both.shape[1] * 3 // 4, 50)} if method == "subspace" else {}
    domains = np.repeat([1, -1], [len(rows), len(new)])
    model = METHODS[method](model, **options)
    model.fit(both, np.append(numbers, domains[len(rows) :]), sample_domain=domains)
    return score(data, truth, classes[model.predict(new, sample_domain=domains[len(rows) :])])


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for data in TABLES:
        for source, target in domain_pairs(data):
            for method in METHODS:
                cell = {"data": data, "source": source, "target": target, "method": method}
                run_once("skada", cell, partial(measure, **cell))
    print(summary("skada", ["data"], "method", "score"))
