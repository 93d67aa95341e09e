"""The estimator for several targets in one raw table, each of which may be sparsely labeled."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Self

from sklearn.utils.validation import check_is_fitted

from lsl_jax.data.digests import digest
from lsl_jax.errors import InputError
from lsl_jax.estimators.inputs.multitask import prepare
from lsl_jax.estimators.inputs.pipelines import through_pipeline
from lsl_jax.estimators.multitask_fit import fit_ranker
from lsl_jax.estimators.multitask_results import FittedTasks
from lsl_jax.estimators.settings.multitask import checked_settings, continued
from lsl_jax.methods.multitask import MultiTask
from lsl_jax.training.progress import showing


class MultiTaskModel(FittedTasks):
    """One network for several binary, multiclass and regression targets, from a raw table.

    A setting that would do nothing is an error. None leaves the choice to the fit.
    MMoE is by Ma et al. (2018), and the ranker's shallow tower by Zhao et al. (2019).

    >>> import numpy as np, pandas as pd
    >>> features = pd.DataFrame(np.random.default_rng(0).random((400, 2)), columns=["a", "b"])
    >>> targets = pd.DataFrame({"click": features.a > features.b, "spend": features.sum(axis=1)})
    >>> targets.loc[100:, "spend"] = np.nan  # No label.
    >>> MultiTaskModel().fit(features, targets).predict(features).columns.tolist()
    ['click', 'spend']

    Args:
        method: `mmoe`, `shared-bottom`, `omoe`, `ple` or `single-task`; or a method object, such as
            `MultiTask(architecture="ple")` or your own subclass of it.
        effort: `normal` trains an ensemble of networks, and trees; `quick`, one small network.
        columns: Kinds in place of the inferred ones: `number`, `category`, `id`, `list`, `date`,
            `text` or `ignore`. `list:COLUMN` and `id:COLUMN` share that id column's embeddings.
        tasks: Likewise `binary`, `binary:POSITIVE_LABEL`, `multiclass`, `ordinal` or `regression`;
            or an amount's loss: `squared`, `poisson`, `tweedie:POWER` or `quantile:LEVEL`.
        engagement, satisfaction: The tasks of each group, which `rank` can weigh as one.
        task_weights: A factor on each named task's loss, or `learned`.
        position: The column of the slot where a row was shown. It feeds a shallow tower on the
            engagement tasks while training, and is not used to predict.
        device: A column on which the effect of position depends.
        time: Hold out the latest rows by this column. That is the default for a table that is
            sorted by a date; any other is split at random.
        group: Hold out whole groups of this column.
        validation_fraction: The share of the labeled rows to hold out.
        allow_leaks: Columns to use although they give a target away.
        encoder: For text columns, a Hugging Face name or a folder.
        shared_size, experts, expert_sizes, tower_sizes: By default 128, 4, `[32]` and `[32]`.
        gate_dropout, dropout: By default 0.1 each; the second is on the shared layer.
        epochs: The passes over the rows; by default 12, or more for a small table.
        ensemble: How many networks to train at once and average; by default 4.
        trees: Whether to blend boosted trees into each task that they help; by default yes.
        missing_labels: Labels such as `NA` or -1 that mean "no label", in any task.
        verbose: Show the kinds and the progress on standard error.

    Attributes:
        columns_, tasks_: Each one's kind, in words.
        classes_: The labels of each task that has classes. A binary task's second is positive.
        validation_: Each task's metrics on the validation rows, the mean `step` of its weights,
            and the share of its `trees`.
        feature_importances_: Each column's share in each task's predictions, as a DataFrame.
        task_weights_: The given or the learned ones.
        position_bias_: What the tower adds to each logit, by position and device.
        history_: Each task's validation loss, round by round.
        summary_: All that the fit found as JSON values, including `split` and `leaks`.
    """

    kind = "multitask"

    def __init__(
        self,
        *,
        method: str | MultiTask = "mmoe",
        effort: str | None = None,
        columns: Mapping[str, str] | None = None,
        tasks: Mapping[str, str] | None = None,
        engagement: Sequence[str] | None = None,
        satisfaction: Sequence[str] | None = None,
        task_weights: Mapping[str, float] | str | None = None,
        position: str | None = None,
        device: str | None = None,
        time: str | None = None,
        group: str | None = None,
        validation_fraction: float | None = None,
        allow_leaks: Sequence[str] | None = None,
        encoder: str | os.PathLike[str] | None = None,
        shared_size: int | None = None,
        experts: int | None = None,
        expert_sizes: Sequence[int] | None = None,
        tower_sizes: Sequence[int] | None = None,
        gate_dropout: float | None = None,
        dropout: float | None = None,
        epochs: float | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        ensemble: int | None = None,
        trees: bool | None = None,
        missing_labels: Any = None,
        seed: int = 0,
        verbose: bool = False,
    ) -> None:
        self.method = method
        self.effort = effort
        self.columns = columns
        self.tasks = tasks
        self.engagement = engagement
        self.satisfaction = satisfaction
        self.task_weights = task_weights
        self.position = position
        self.device = device
        self.time = time
        self.group = group
        self.validation_fraction = validation_fraction
        self.allow_leaks = allow_leaks
        self.encoder = encoder
        self.shared_size = shared_size
        self.experts = experts
        self.expert_sizes = expert_sizes
        self.tower_sizes = tower_sizes
        self.gate_dropout = gate_dropout
        self.dropout = dropout
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.ensemble = ensemble
        self.trees = trees
        self.missing_labels = missing_labels
        self.seed = seed
        self.verbose = verbose

    def fit(
        self,
        features: Any,
        targets: Any,
        validation: Any = None,
        sample_weight: Any = None,
        warm_start: "MultiTaskModel | str | os.PathLike[str] | None" = None,
    ) -> Self:
        """Learn each column of `targets`, in which a missing cell is "no label".

        Args:
            validation: `(features, targets)`, and optionally their weights. Without it, one more
                network is trained without some rows, and validated on them.
            sample_weight: One for each row, or a table of them by task. A 0 hides a label.
            warm_start: A fitted model or its folder, to go on from with these newer rows. It is
                left as it is, and this model takes the settings that shape it.
        """
        settings = self.get_params()
        old = None if warm_start is None else _earlier(warm_start)
        settings = continued(settings, old.get_params(deep=False)) if old else settings
        design, plan = checked_settings(settings, validation is not None)
        if old and design != old.predictor_.design:
            method = old.predictor_.design.method
            raise InputError(f"The earlier model's network is {method}; give that as the method.")
        with showing(self.verbose):
            validation = through_pipeline("validation", validation, features, pair=True)
            ranker = old.predictor_ if old else None
            prepared = prepare(features, targets, validation, settings, sample_weight, ranker)
            start = {"the warm start": digest(old.summary_)} if old else {}
            self._declare(prepared.hashes | start)
            earlier = (old.predictor_, old.summary_) if old else None
            self.predictor_, self.summary_ = fit_ranker(prepared, design, plan, settings, earlier)
        self.set_params(**{name: settings[name] for name in self.get_params(deep=False)})
        return self._described()


def _earlier(model: Any) -> MultiTaskModel:
    """The model that a warm start goes on from."""
    from lsl_jax.estimators.loading import load

    model = load(model) if isinstance(model, str | os.PathLike) else model
    if not isinstance(model, MultiTaskModel):
        raise InputError(
            f"warm_start is of type {type(model).__name__}; give a multi-task model or its folder."
        )
    check_is_fitted(model)
    if "first_fit" not in model.summary_:
        raise InputError("A model of version 0.1 lacks what a warm start needs; train one anew.")
    return model
