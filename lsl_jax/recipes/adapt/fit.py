"""The recipe behind each `method=` of the adaptation job.

Each trains a network, fits linear heads on what it and the plain features show, and may then
self-train those heads on the target.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lsl_jax.linear.density_ratios import Overlap, find_overlap
from lsl_jax.linear.heads import CrossFit, Heads, Views, cross_fit, take
from lsl_jax.linear.priors import Shift, find_shift, ramp, to_shares
from lsl_jax.linear.self_training import SelfTraining, pseudo_labels, spread
from lsl_jax.linear.trust import folds_of
from lsl_jax.recipes.adapt.networks import Course, History, Lesson, train_perceptron, tune_encoder
from lsl_jax.recipes.adapt.predictor import Learned, Rows, Viewer

ADVERSARIAL = ("dann", "dann+reweight", "cdan")
METHODS = ("auto", "source-only", "reweight", *ADVERSARIAL, "self-train")
EFFORTS = {"normal": 1.0, "thorough": 3.0}
TARGET = 1
"""The target's number among the domains. The sources' follow."""
ROWS_FOR_A_NETWORK = 100
_HELD_OUT_FOLDS, _MOST_HELD_OUT = 7, 2000
_LEAST_TARGET_PER_CLASS = 10


@dataclass(frozen=True)
class Problem:
    """The labeled rows of any domain come first, and then the target's unlabeled ones."""

    rows: Rows
    labels: np.ndarray
    classes: int
    domains: np.ndarray

    @property
    def labeled(self) -> np.ndarray:
        return np.arange(len(self.labels))

    @property
    def unlabeled(self) -> np.ndarray:
        return np.arange(len(self.labels), len(self.domains))

    @property
    def is_target(self) -> np.ndarray:
        return self.domains == TARGET

    @property
    def has_small_target(self) -> bool:
        return len(self.unlabeled) < _LEAST_TARGET_PER_CLASS * self.classes

    def weights(self, importance: np.ndarray | float = 1.0) -> np.ndarray:
        """Of the labeled rows. Those from the target weigh up to ten times as much."""
        own = self.is_target[self.labeled]
        weights = np.full(len(own), np.clip(0.5 * (~own).sum() / max(own.sum(), 1), 1, 10))
        weights[~own] = importance
        return weights

    def shares(self, weights: np.ndarray) -> np.ndarray:
        counts = np.bincount(self.labels, weights) + 0.5
        return counts / counts.sum()


class Choices(NamedTuple):
    method: str
    course: Course
    network: bool
    """Whether to train one: the text encoder if `fine_tune`, and else a perceptron."""
    fine_tune: bool
    class_prior: np.ndarray | None


class Adapted(NamedTuple):
    viewer: Viewer
    heads: Heads
    views: Views
    """Of all the problem's rows."""
    overlap: Overlap
    """Before any network was trained."""
    shift: Shift
    history: History
    findings: dict[str, Any]


class _Fit:
    """The stages of one fit, and what each hands to the next."""

    def __init__(self, problem: Problem, choices: Choices, viewer: Viewer, views: Views) -> None:
        self.problem, self.choices, self.viewer, self.views = problem, choices, viewer, dict(views)
        self.adversarial = choices.method in ADVERSARIAL
        self.history: History = []
        # A network has seen its rows' labels, so only rows held out of it can calibrate the heads.
        held = np.flatnonzero(folds_of(problem.labels, _HELD_OUT_FOLDS) == 0)
        held = held[:: len(held) // _MOST_HELD_OUT + 1]
        self.held = held if len(problem.labels) >= ROWS_FOR_A_NETWORK else held[:0]
        if viewer.encoder and not choices.fine_tune:
            self._embed()
        self.overlap = find_overlap(self.views, problem.is_target)
        self.weights = problem.weights(
            self.overlap.weights() if choices.method == "reweight" else 1.0
        )

    def _embed(self) -> None:
        assert self.viewer.encoder
        vectors = self.viewer.encoder.embed_in_fit(self.problem.rows.texts)
        self.viewer, self.views["vectors"] = self.viewer.centered_on("vectors", vectors)

    def train_network(self, course: Course, guesses: np.ndarray | None = None) -> None:
        """On the labeled rows; also on the target's, if there is an adversary or are `guesses`."""
        problem, count = self.problem, len(self.problem.unlabeled)
        targets, weights = np.eye(problem.classes, dtype=np.float32)[problem.labels], self.weights
        groups = [np.setdiff1d(problem.labeled, self.held)]
        if guesses is not None or course.adversary:
            guesses = np.zeros((count, problem.classes)) if guesses is None else guesses
            targets = np.vstack([targets, guesses])
            weights = np.append(weights, guesses.max(1) ** 4)  # Doubtful guesses count little.
            groups.append(problem.unlabeled)
        lesson = Lesson(targets, weights, problem.domains[: len(weights)], groups)
        if self.choices.fine_tune:
            assert self.viewer.encoder
            texts = pd.Series(problem.rows.texts)[: len(weights)]
            encoder, history = tune_encoder(self.viewer.encoder, texts, lesson, course)
            self.viewer = replace(self.viewer, encoder=encoder)
            self._embed()
        else:
            learned = self.viewer.learned or Learned.over(self.views)
            learned, history = train_perceptron(learned, self.views, lesson, course)
            viewer = replace(self.viewer, learned=learned)
            self.viewer, self.views["learned"] = viewer.centered_on("learned", learned(self.views))
        self.history += history

    @property
    def read(self) -> Views:
        """The views that the heads read. An adversary's work would be undone by the plain ones."""
        own = "vectors" if self.choices.fine_tune else "learned"
        return {own: self.views[own]} if self.adversarial else self.views

    def source_heads(self) -> tuple[CrossFit, Shift]:
        problem, views = self.problem, self.read
        judged = self.held if self.choices.network and len(self.held) else None
        fit = cross_fit(take(views, problem.labeled), problem.labels, self.weights, judged)
        columns = sum(view.shape[1] for name, view in self.views.items() if name != "learned")
        shares, shape = problem.shares(problem.weights()), (len(problem.labels), columns)
        logits = self.logits(fit.heads)
        return fit, find_shift(fit.logits, logits, shares, self.overlap.auc(), shape)

    def logits(self, heads: Heads) -> np.ndarray:
        return heads(take(self.read, self.problem.unlabeled))

    def self_training(self, fit: CrossFit) -> SelfTraining:
        problem = self.problem
        return SelfTraining(self.read, fit.parts, problem.labels, self.weights, problem.classes)

    def self_train(self, fit: CrossFit, shares: np.ndarray) -> Heads:
        """The new heads are made as confident as the calibrated ones were."""
        heads = self.self_training(fit).run(fit.heads, shares)
        return heads.adjusted(spread(self.logits(fit.heads)) / spread(self.logits(heads)))

    def reason_to_stay(self) -> str | None:
        if self.problem.has_small_target:
            return "the target has too few rows to learn from"
        return "the domains look alike" if self.overlap.auc() < 0.6 else None

    def has_drifted(self, fit: CrossFit, heads: Heads, shares: np.ndarray) -> bool:
        """Self-training always costs some skill on the source; less, the closer the domains are."""
        skill = self.self_training(fit).reverse_skill
        before, after = (skill(self.logits(each), shares) for each in (fit.heads, heads))
        return after < before * (0.95 - 0.55 * ramp(self.overlap.auc(), 0.6, 0.9))


def _adapt_heads(run: _Fit, fit: CrossFit, shares: np.ndarray) -> tuple[Heads, str | None]:
    """The self-trained heads; or the source's, and why `auto` keeps them."""
    judging, course = run.choices.method == "auto", run.choices.course
    if judging and (reason := run.reason_to_stay()):
        return fit.heads, reason
    heads = run.self_train(fit, shares)
    if judging and run.has_drifted(fit, heads, shares):
        return fit.heads, "self-training drifted away from the source's classes"
    if run.choices.network and (course.length > 1 or not judging):
        guesses = pseudo_labels(run.logits(heads), shares)
        run.train_network(replace(course, stage="self-train"), guesses)
        heads = run.self_train(run.source_heads()[0], shares)
    return heads, None


def _target_heads(run: _Fit, fit: CrossFit, shift: Shift) -> tuple[Heads, str | None]:
    """The method's final heads, with the class shares in their bias."""
    method, problem, shares = run.choices.method, run.problem, run.choices.class_prior
    # Shares that are meant for the target are met there, if it has the rows to show them.
    meet = (method == "auto" or shares is not None) and not problem.has_small_target
    if shares is None:
        shares = shift.shares if meet else problem.shares(run.weights)
    heads, stayed = fit.heads, None
    if method in ("auto", "self-train"):
        heads, stayed = _adapt_heads(run, fit, shares)
    bias = (
        to_shares(run.logits(heads), shares) if meet or method == "self-train" else np.log(shares)
    )
    return heads.adjusted(shift=bias), stayed


def fit_adapted(problem: Problem, choices: Choices, viewer: Viewer, views: Views) -> Adapted:
    """From a viewer that has its plain `views` of the problem's rows."""
    run, method = _Fit(problem, choices, viewer, views), choices.method
    if choices.network:
        run.train_network(choices.course)
    findings: dict[str, Any] = {}
    if run.adversarial:
        aligned = find_overlap(run.read, problem.is_target)
        findings["auc_after"] = aligned.auc()
        if method == "dann+reweight":
            run.weights = problem.weights(aligned.weights())
    fit, shift = run.source_heads()
    heads, stayed = _target_heads(run, fit, shift)
    right = (fit.logits + np.log(problem.shares(run.weights))).argmax(1) == problem.labels[fit.rows]
    findings |= {
        "kept_source_model": stayed,
        "fine_tuned": choices.fine_tune,
        "views": fit.parts,
        "source_accuracy": float(right.mean()),
    }
    return Adapted(run.viewer, heads, run.views, run.overlap, shift, run.history, findings)
