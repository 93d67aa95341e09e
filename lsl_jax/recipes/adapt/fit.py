"""The recipe behind each `method=` of the adaptation job.

Each trains a network, fits linear heads on what it and the plain features show, and may then
self-train those heads on the target.
"""

from typing import Any

import numpy as np

from lsl_jax.linear.density_ratios import find_overlap
from lsl_jax.linear.heads import CrossFit, Views
from lsl_jax.methods.dann import CDAN, DANN
from lsl_jax.recipes.adapt import auto, evidence
from lsl_jax.recipes.adapt.featurizer import Featurizer
from lsl_jax.recipes.adapt.problem import Adapted, Choices, Estimate, Outcome, Problem
from lsl_jax.recipes.adapt.stages import Stages

ADVERSARIAL = {"dann": DANN(), "dann+reweight": DANN(reweight=True), "cdan": CDAN()}
METHODS = ("auto", "source-only", "reweight", *ADVERSARIAL, "self-train")
EFFORTS = {"normal": 1.0, "thorough": 3.0}


def _self_trained(run: Stages, fit: CrossFit, priors: np.ndarray) -> Outcome:
    outcome = run.self_train(fit, priors)
    if run.choices.network:
        outcome = run.self_train(run.learn_guesses(outcome), priors)
    assumed = Estimate(priors, "assumed to be the source's")
    return Outcome(run.meeting(outcome.heads, priors), priors, assumed)


def _target_heads(run: Stages, fit: CrossFit) -> Outcome:
    method, given = run.choices.method, run.choices.class_prior
    outcome = Outcome(fit.heads.adjusted(shift=np.log(run.priors)), run.priors)
    if method == "auto":
        outcome = auto.adapt(run, fit, outcome)
    elif method == "self-train":
        outcome = _self_trained(run, fit, run.priors if given is None else given)
    if given is None:
        return outcome
    heads = outcome.heads.adjusted(shift=np.log(given / outcome.priors))
    heads = heads if run.problem.has_small_target else run.meeting(heads, given)
    return Outcome(heads, given, Estimate(given, "as given"), outcome.stayed)


def fit_adapted(
    problem: Problem, choices: Choices, featurizer: Featurizer, views: Views
) -> Adapted:
    """From a featurizer that has its plain `views` of the problem's rows."""
    run, method = Stages(problem, choices, featurizer, views), choices.plan.method
    if choices.network:
        run.train_network(choices.plan)
    findings: dict[str, Any] = {"fine_tuned": choices.fine_tune}
    if method is not None:
        aligned = find_overlap(run.read, problem.is_target)
        findings["auc_after"] = aligned.auc()
        if method.reweight:
            run.weights = problem.weights(aligned.weights())
    fit = run.cross_fit()
    truth, findings["views"] = problem.labels[fit.rows], fit.parts
    if problem.is_regression:
        findings["source_rmse"] = float(np.sqrt(np.square(fit.logits[:, 0] - truth).mean()))
        heads = auto.adapt_amounts(run, fit) if choices.method == "auto" else fit.heads
        outcome, floor = None, 0.0 if problem.labels.min() >= 0 else None
    else:
        right = (fit.logits + np.log(run.priors)).argmax(1) == truth
        findings["source_accuracy"] = float(right.mean())
        findings["target_confidence"] = evidence.confidence(run.logits(fit.heads))
        outcome, floor = _target_heads(run, fit), None
        heads, findings["kept_source_model"] = outcome.heads, outcome.stayed
    return Adapted(
        run.featurizer, heads, run.views, run.overlap, run.history, findings, outcome, floor
    )
