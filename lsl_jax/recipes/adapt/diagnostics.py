"""How two domains differ, and whether an adapted model can be trusted, as JSON values."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import softmax

from lsl_jax.data.tables.matrices import Matrix
from lsl_jax.linear.density_ratios import effective_size
from lsl_jax.linear.heads import blend, logistic, take
from lsl_jax.linear.ridge import cross_fit_amounts
from lsl_jax.recipes.adapt.evidence import ALIKE, APART, CLEAR
from lsl_jax.recipes.adapt.problem import TARGET, Adapted, Estimate, Problem
from lsl_jax.recipes.maps import plane

_DIFFERENCES, _POINTS = 12, 300
THIRDS = ["lowest third", "middle third", "highest third"]
"""What stands for classes in the map of an amount."""
VERDICTS = {
    "alike": "The domains look alike, so the source's score usually carries over.",
    "overlapping": (
        "The domains differ but overlap. The source's score carries over more often than not, so "
        "check it on a few labeled target rows."
    ),
    "apart": (
        "The domains barely overlap, but the target still falls clearly into the classes. Check "
        "the result on a few labeled target rows."
    ),
    "too far apart": (
        "The domains are too far apart to trust the result, which is well below the source's "
        "score about half the time. Label a few dozen target rows, and evaluate on them."
    ),
    "realigned": (
        "The domains were aligned in a way that changed many predictions. That is how an adversary "
        "helps, but also how it crosses the classes. Label a few dozen target rows, and compare "
        "with method 'source-only' on them."
    ),
}
ALARMING = ("too far apart", "realigned")
_MANY_CHANGED = 0.1


def _trained_views(adapted: Adapted) -> tuple[str, ...]:
    return ("learned", "vectors") if adapted.findings["fine_tuned"] else ("learned",)


def _changed(problem: Problem, adapted: Adapted) -> float:
    """How much more the model departs from plain linear heads on the target than on the source.

    That is a share of the rows, or for an amount a share of its variance.
    """
    trained = _trained_views(adapted)
    views = {name: view for name, view in adapted.views.items() if name not in trained}
    known, weights = take(views, problem.labeled), problem.weights()
    ours = adapted.heads(adapted.views)
    if adapted.outcome is None:
        plain = cross_fit_amounts(known, problem.labels, weights).heads(views)
        changes = np.square(ours - plain)[:, 0] / problem.labels.var()
    else:
        heads = [logistic(name, x, problem.labels, weights, 3.0) for name, x in known.items()]
        plain = blend(heads, np.ones(len(heads)))(views) + np.log(adapted.outcome.priors)
        changes = ours.argmax(1) != plain.argmax(1)
    return float(changes[problem.unlabeled].mean() - changes[problem.labeled].mean())


def _verdict(problem: Problem, adapted: Adapted) -> str:
    """Texts on two subjects never overlap, yet may share the words that tell their classes."""
    aligned, auc = "auc_after" in adapted.findings, adapted.overlap.auc()
    if aligned and _changed(problem, adapted) > _MANY_CHANGED:
        return "realigned"
    if auc < APART:
        return "alike" if auc < ALIKE else "overlapping"
    clear = adapted.findings.get("target_confidence", 0) > CLEAR
    return "apart" if clear and "words" in adapted.views and not aligned else "too far apart"


def _moments(view: Matrix) -> tuple[np.ndarray, np.ndarray]:
    mean = view.mean(axis=0)
    return mean, (view * view).mean(axis=0) - mean**2


def _named_views(problem: Problem, adapted: Adapted) -> Iterator[tuple[str, Matrix, list[str]]]:
    """What can be compared between the domains: its kind, a matrix, and its columns' names."""
    featurizer, views = adapted.featurizer, adapted.views
    if scaler := featurizer.scaler:
        names = scaler.names or list(map(str, range(views["columns"].shape[1])))
        yield "column", views["columns"], names
        gaps = {
            f"{scaler.numbers[place]} is missing": np.isnan(values)
            for place, values in enumerate(scaler.number_columns(problem.rows.table))
            if place not in scaler.gaps and np.isnan(values).any()
        }
        if gaps:
            yield "column", np.array(list(gaps.values()), np.float32).T, list(gaps)
    if featurizer.ngrams and featurizer.encoder:
        names = [
            piece.strip()
            for piece in featurizer.encoder.tokenizer.pieces(featurizer.ngrams.singles)
        ]
        words = [place for place, name in enumerate(names) if any(map(str.isalnum, name))]
        yield "word", sparse.csr_array(views["words"])[:, words].sign(), [names[i] for i in words]


def _differences(problem: Problem, adapted: Adapted) -> list[dict[str, Any]]:
    """The words and columns whose means differ by the most standard deviations."""
    found: list[dict[str, Any]] = []
    for kind, view, names in _named_views(problem, adapted):
        (ours, first), (theirs, second) = (
            _moments(view[np.flatnonzero(rows)]) for rows in (~problem.is_target, problem.is_target)
        )
        variance = np.maximum(first + second, 0) / 2 + 0.01 * (theirs - ours) ** 2 + 1e-12
        gaps = (theirs - ours) / np.sqrt(variance)
        for column in np.argsort(-abs(gaps), kind="stable")[:_DIFFERENCES]:
            found.append({"name": names[column], "kind": kind, "difference": float(gaps[column])})
    return sorted(found, key=lambda row: -abs(row["difference"]))[:_DIFFERENCES]


def _map(problem: Problem, adapted: Adapted, logits: np.ndarray) -> dict[str, Any]:
    """Some rows in the plain features, and in what the final model reads and makes of them."""
    rng = np.random.default_rng(0)
    known, others = (rng.permutation(len(x))[:_POINTS] for x in (problem.labels, logits))
    rows = np.append(known, problem.unlabeled[others])
    views = take(adapted.views, rows)
    trained = _trained_views(adapted)
    read = [views[name] for name in adapted.heads.kernels]
    own = [views[name] for name in trained if name in adapted.heads.kernels]
    classes = np.append(problem.labels[known], logits[others].argmax(1))
    if problem.is_regression:
        amounts = np.append(problem.labels[known], logits[others])
        classes = np.searchsorted(np.quantile(problem.labels, [1 / 3, 2 / 3]), amounts)
    return {
        "before": plane([view for name, view in views.items() if name not in trained]),
        "after": plane([*(own or read), adapted.heads(views)]),
        "is_target": problem.is_target[rows].tolist(),
        "classes": classes.tolist(),
    }


def shift_report(problem: Problem, adapted: Adapted, sources: list[str]) -> dict[str, Any]:
    """Class shares are in the order of the classes."""
    overlap, logits = adapted.overlap, adapted.heads(take(adapted.views, problem.unlabeled))
    source = problem.labels[~problem.is_target[problem.labeled]]
    verdict, outcomes = _verdict(problem, adapted), dict[str, Any]()
    if (outcome := adapted.outcome) is None:
        predicted = logits if adapted.floor is None else logits.clip(min=adapted.floor)
        outcomes["amounts"] = {
            name: {"mean": float(x.mean()), "deviation": float(x.std())}
            for name, x in {"source": source, "predicted": predicted}.items()
        }
    else:
        predicted = softmax(logits, axis=1).mean(axis=0)
        estimate = outcome.estimate or Estimate(predicted, "estimated as the mean prediction")
        outcomes["class_shares_basis"] = estimate.basis
        outcomes["class_shares"] = {
            "source": (np.bincount(source, minlength=problem.classes) / len(source)).tolist(),
            "estimated": estimate.shares.tolist(),
            "predicted": predicted.tolist(),
        }
    return outcomes | {
        "verdict": verdict,
        "advice": VERDICTS[verdict],
        "auc": overlap.auc(),
        "auc_by_source": {
            name: overlap.auc(problem.domains == number)
            for number, name in enumerate(sources, TARGET + 1)
        },
        "effective_sample_size": effective_size(overlap.weights(least_effective=0)),
        "source_rows": len(source),
        "target_rows": len(logits),
        "differences": _differences(problem, adapted),
        "map": _map(problem, adapted, logits),
    }
