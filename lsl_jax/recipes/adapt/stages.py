"""The stages of an adaptation fit, which each method puts together in its own way."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import softmax

from lsl_jax.data.tables.columns import take_rows
from lsl_jax.linear.density_ratios import find_overlap
from lsl_jax.linear.folds import folds_of, strata_of
from lsl_jax.linear.heads import CrossFit, Heads, Views, cross_fit, spread, take
from lsl_jax.linear.priors import prior_correction
from lsl_jax.linear.ridge import cross_fit_amounts
from lsl_jax.linear.self_training import SHARPNESS, TEXT_PARTS, SelfTraining
from lsl_jax.recipes.adapt.featurizer import Featurizer
from lsl_jax.recipes.adapt.networks import (
    History,
    TrainingPlan,
    TrainingRows,
    train_perceptron,
    tune_encoder,
)
from lsl_jax.recipes.adapt.perceptrons import FeatureNetwork
from lsl_jax.recipes.adapt.problem import Choices, Outcome, Problem

ROWS_FOR_A_NETWORK = 100
MOST_HELD_OUT, _HELD_OUT_FOLDS = 2000, 7
_ROWS_FOR_BINS = 1000
"""With fewer, a network memorizes the rows through bins and embeddings."""
_ANCHOR = 0.5
"""The part that the source's heads keep in each round of self-training."""


class Stages:
    """With what each stage hands to the next."""

    def __init__(
        self, problem: Problem, choices: Choices, featurizer: Featurizer, views: Views
    ) -> None:
        self.problem, self.choices, self.featurizer = problem, choices, featurizer
        self.views = dict(views)
        self.aligns = choices.plan.method is not None
        self.trained = "vectors" if choices.fine_tune else "learned"
        self.history: History = []
        # A network has seen its rows' labels, so only rows held out of it can calibrate the heads.
        strata = strata_of(problem.labels) if problem.is_regression else problem.labels
        held = np.flatnonzero(folds_of(strata, _HELD_OUT_FOLDS) == 0)
        held = held[:: len(held) // MOST_HELD_OUT + 1]
        self.held = held if len(problem.labels) >= ROWS_FOR_A_NETWORK else held[:0]
        if featurizer.encoder and not choices.fine_tune:
            self._embed()
        self.plain = dict(self.views)
        """The views that have seen no label."""
        self.overlap = find_overlap(self.plain, problem.is_target)
        self.weights = problem.weights(
            self.overlap.weights() if choices.method == "reweight" else 1.0
        )

    def _embed(self) -> None:
        assert self.featurizer.encoder
        vectors = self.featurizer.encoder.embed_in_fit(self.problem.rows.texts)
        self.featurizer, self.views["vectors"] = self.featurizer.centered_on("vectors", vectors)

    def _new_perceptron(self, rows: int) -> FeatureNetwork:
        """For training on so many of the first rows."""
        table = self.problem.rows.table
        if not isinstance(table, dict) or len(self.problem.labels) < _ROWS_FOR_BINS:
            return FeatureNetwork.over(self.views)
        table = take_rows(table, slice(rows))
        return FeatureNetwork.over_table(self.featurizer.columns, table, rows, self.aligns)

    def train_network(self, plan: TrainingPlan, guesses: np.ndarray | None = None) -> None:
        """On the labeled rows; also on the target's, to align them or to learn `guesses`."""
        problem, count = self.problem, len(self.problem.unlabeled)
        targets, weights = problem.targets, self.weights
        groups = [np.setdiff1d(problem.labeled, self.held)]
        if guesses is not None or self.aligns:
            guesses = np.zeros((count, problem.classes)) if guesses is None else guesses
            targets = np.vstack([targets, guesses])
            weights = np.append(weights, guesses.max(1) ** 4)  # Doubtful guesses count little.
            groups.append(problem.unlabeled)
        data = TrainingRows(targets, weights, problem.domains[: len(weights)], groups)
        if self.choices.fine_tune:
            assert self.featurizer.encoder
            texts = pd.Series(problem.rows.texts)[: len(weights)]
            encoder, history = tune_encoder(self.featurizer.encoder, texts, data, plan)
            self.featurizer = replace(self.featurizer, encoder=encoder)
            self._embed()
        else:
            network = self.featurizer.perceptron or self._new_perceptron(len(weights))
            arrays = self.views | network.prepare(self.views, problem.rows.table)
            network, history = train_perceptron(network, arrays, data, plan)
            vectors = network.apply(network.params, arrays)
            featurizer = replace(self.featurizer, perceptron=network)
            self.featurizer, self.views["learned"] = featurizer.centered_on("learned", vectors)
        self.history += history

    @property
    def read(self) -> Views:
        """The views that the heads read. The plain ones would undo an alignment."""
        return {self.trained: self.views[self.trained]} if self.aligns else self.views

    def cross_fit(self) -> CrossFit:
        problem = self.problem
        judged = self.held if self.choices.network and len(self.held) else None
        solve = cross_fit_amounts if problem.is_regression else cross_fit
        return solve(take(self.read, problem.labeled), problem.labels, self.weights, judged)

    @property
    def priors(self) -> np.ndarray:
        """Of the labeled rows."""
        return self.problem.priors(self.weights)

    def logits(self, heads: Heads) -> np.ndarray:
        """Of the target's unlabeled rows."""
        return heads(take(self.read, self.problem.unlabeled))

    def meeting(self, heads: Heads, priors: np.ndarray) -> Heads:
        """With the bias under which their mean probabilities on the target are the `priors`."""
        return heads.adjusted(shift=prior_correction(self.logits(heads), priors))

    def self_training(self, fit: CrossFit, rows: np.ndarray) -> SelfTraining:
        parts = fit.parts if self.problem.rows.table is not None else TEXT_PARTS
        return SelfTraining(take(self.read, rows), parts, _ANCHOR)

    def self_train(self, fit: CrossFit, priors: np.ndarray | None) -> Outcome:
        """Heads as confident as the source's. Without `priors`, they are estimated on the way."""
        problem, rows = self.problem, np.flatnonzero(self.problem.is_target)
        known = problem.labels[rows[rows < len(problem.labels)]]
        scores, targets = fit.heads(take(self.read, rows)), np.eye(problem.classes, dtype="f")
        found = self.self_training(fit, rows).run(fit.heads, scores, targets[known], priors)
        heads = found.heads.adjusted(shift=np.log(found.priors))
        scale = spread(self.logits(fit.heads)) / spread(self.logits(heads))
        return Outcome(heads.adjusted(scale), found.priors)

    def learn_guesses(self, outcome: Outcome) -> CrossFit:
        """Train the network on the self-trained `outcome`'s guesses, and fit new heads."""
        scores = SHARPNESS / spread(scores := self.logits(outcome.heads)) * scores
        guesses = softmax(scores + prior_correction(scores, outcome.priors), axis=1)
        self.train_network(replace(self.choices.plan, stage="self-train"), guesses)
        return self.cross_fit()
