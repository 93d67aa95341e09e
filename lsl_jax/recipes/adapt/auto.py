"""The default, which leaves the source's model only as far as unlabeled rows give it reason to.

It takes new class priors if they explain how the domains differ, alone or with an offset in a few
columns: once both are undone, a classifier can no longer tell the domains apart. Otherwise, if the
rarest class has fewer labeled rows than there are features, the labels leave the model open on the
target, and it is self-trained there, provided that this passes a rehearsal on the source. The
source's model keeps two thirds of the vote or more, and the share of the target that it gives each
class, except as far as the target's clusters reject those shares. If it has put nearly all of some
texts in one class, it yields its vote, and the shares go up to a third of the way back.
"""

import numpy as np
from scipy.special import softmax

from lsl_jax.linear.heads import CrossFit, Heads, Views, blend, cross_fit, spread, take
from lsl_jax.linear.ridge import cross_fit_amounts
from lsl_jax.linear.self_training import SHARPNESS
from lsl_jax.recipes.adapt import evidence
from lsl_jax.recipes.adapt.problem import Estimate, Outcome
from lsl_jax.recipes.adapt.stages import MOST_HELD_OUT, ROWS_FOR_A_NETWORK, Stages

_OWN_VOTE = 1 / 3
"""That of the self-trained heads, if the domains do not overlap at all."""


def adapt(run: Stages, fit: CrossFit, source: Outcome) -> Outcome:
    """`source` has the heads of `fit`, with the source's priors."""
    if run.problem.has_small_target:
        return source._replace(stayed="the target has too few rows to learn from")
    if outcome := _with_new_priors(run, fit):
        return outcome
    if reason := _reason_to_stay(run, fit):
        return source._replace(stayed=reason)
    outcome = _self_trained(run, fit)
    if not outcome.stayed and run.choices.network and run.choices.plan.length > 1:
        return _self_trained(run, run.learn_guesses(outcome))
    return outcome


def adapt_amounts(run: Stages, fit: CrossFit) -> Heads:
    """The heads of `fit`, shrunk toward the plain features' where an ensemble extrapolates.

    On rows unlike the source's its members disagree more. As in the James-Stein estimator, the
    weight is that excess variance over the squared distance to be moved, here at most a half.
    """
    problem, network = run.problem, run.featurizer.perceptron
    if network is None or network.members == 1:
        return fit.heads

    def heads_on(views: Views) -> Heads:
        known = take(views, problem.labeled)
        return cross_fit_amounts(known, problem.labels, run.weights, run.held).heads

    members = [{"own": x} for x in np.split(np.asarray(run.views["learned"]), network.members, 1)]
    variances = np.var([heads_on(views)(views) for views in members], axis=0, ddof=1)
    excess = variances[problem.unlabeled].mean() - variances[run.held].mean()
    plain = heads_on(run.plain)
    distance = np.square(run.logits(fit.heads) - run.logits(plain)).mean()
    weight = np.clip(excess, 0, distance / 2) / distance if distance else 0.0
    return blend([fit.heads, plain], [1 - weight, weight])


def _with_new_priors(run: Stages, fit: CrossFit) -> Outcome | None:
    problem, views, heads = run.problem, dict(run.plain), fit.heads
    sources = problem.labeled[~problem.is_target[problem.labeled]]
    labels, columns, moved = problem.labels[sources], views.get("columns"), False
    if isinstance(columns, np.ndarray) and (scaler := run.featurizer.scaler):
        target = columns[problem.is_target]
        offsets = evidence.column_offsets(columns[sources], labels, target, len(scaler.numbers))
        if moved := bool(offsets.any()):
            views["columns"] = columns - problem.is_target[:, None] * offsets
    if not moved and run.overlap.auc() >= evidence.APART:
        return None
    # A network has read the columns as they were, and may have left few rows to test on.
    if moved or (run.choices.network and len(fit.rows) < ROWS_FOR_A_NETWORK):
        fit = cross_fit(take(views, problem.labeled), problem.labels, run.weights)
        logits = fit.heads(take(views, problem.unlabeled))
    else:
        logits = run.logits(heads)
    held_out = fit.logits[~problem.is_target[fit.rows]]
    if not len(held_out) or not evidence.has_skill(fit, problem.labels[fit.rows]):
        return None
    if (found := evidence.new_priors(held_out, logits, run.priors)) is None:
        return None
    estimate, priors = found
    weights = np.ones(len(problem.domains))
    weights[sources] = estimate[labels] / np.bincount(labels)[labels]
    if evidence.still_differ(views, problem.is_target, weights):
        return None
    if moved:
        heads = run.meeting(heads, _shares(logits + np.log(priors)))
        reason = "only the class priors and a few columns' levels differ, which were corrected"
    else:
        heads = heads.adjusted(shift=np.log(priors))
        reason = "the domains differ only in their class priors, which were corrected"
    return Outcome(heads, priors, Estimate(estimate, "estimated by EM"), reason)


def _reason_to_stay(run: Stages, fit: CrossFit) -> str | None:
    """Why not to self-train."""
    if run.overlap.auc() < evidence.ALIKE:
        return "the domains look alike"
    features = sum(view.shape[1] for name, view in run.views.items() if name != "learned")
    if np.bincount(run.problem.labels).min() >= features:
        return "it has enough labels for its features"
    # Held-out labeled rows are self-trained as if they were the target.
    some = np.random.default_rng(0).permutation(len(fit.rows))[:MOST_HELD_OUT]
    rows, logits = fit.rows[some], fit.logits[some]
    found = run.self_training(fit, rows).run(fit.heads, logits, logits[:0], None)
    before, after = (logits + np.log(run.priors)).argmax(1), found.memberships.argmax(1)
    if evidence.fails_rehearsal(before, after, run.problem.labels[rows]):
        return "self-training did harm when tried on the source"
    return None


def _shares(logits: np.ndarray) -> np.ndarray:
    counts = softmax(logits, axis=1).sum(axis=0) + 0.1
    return counts / counts.sum()


def _self_trained(run: Stages, fit: CrossFit) -> Outcome:
    own = run.self_train(fit, run.choices.class_prior)
    source = fit.heads.adjusted(shift=np.log(run.priors))
    known, logits = fit.logits + np.log(run.priors), run.logits(source)
    sharp, apart = SHARPNESS / spread(logits), max(2 * run.overlap.auc() - 1, 0)
    before, after = (_shares(sharp * x) for x in (logits, run.logits(own.heads)))
    skilled, vote = evidence.has_skill(fit, run.problem.labels[fit.rows]), apart * _OWN_VOTE
    if run.problem.rows.table is not None or evidence.confidence(logits) > evidence.CLEAR:
        step = apart * evidence.step_between(logits, before, after)
    else:
        # Texts that the model is unsure of cluster by subject, not by class. A new subject's words
        # also add much the same to every text's logits, which can drown the classes.
        depth = evidence.collapse(known, logits, skilled)
        vote, step = max(vote, depth), depth * evidence.LEAST_SHARE
    if not skilled and not step:
        return Outcome(source, run.priors, stayed="it is too near chance to teach itself")
    heads, shares = blend([source, own.heads], [1 - vote, vote]), before + step * (after - before)
    heads = run.meeting(heads.adjusted(SHARPNESS / spread(run.logits(heads))), shares)
    return Outcome(heads.adjusted(1 / sharp), shares)
