"""What a fitted multi-task model answers: predictions, rankings, explanations and metrics."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from lsl_jax.data.tables.frames import as_frame, as_names, check_aligned
from lsl_jax.data.targets.tasks import Task, read_labels
from lsl_jax.errors import InputError, check_integer
from lsl_jax.estimators.base import Estimator
from lsl_jax.estimators.metrics import calibration_curves, task_scores
from lsl_jax.recipes.encoder import Encoder
from lsl_jax.recipes.multitask.explain import contributions
from lsl_jax.recipes.multitask.predictor import MultiTaskPredictor
from lsl_jax.recipes.multitask.ranking import Formula, ordered, query_numbers
from lsl_jax.saving.serializer import Saved

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from lsl_jax.report.page import Section


class FittedTasks(Estimator):
    """All of `MultiTaskModel` but its settings and its fit."""

    predictor_: MultiTaskPredictor

    @classmethod
    def from_saved(cls, saved: Saved) -> Self:
        return super().from_saved(saved)._described()

    def _described(self) -> Self:
        """With the attributes that follow from `predictor_` and `summary_`."""
        tasks, summary = self.predictor_.tasks, self.summary_
        self.columns_ = {n: str(x) for n, x in self.predictor_.featurizer.features.columns.items()}
        self.tasks_ = {task.name: str(task) for task in tasks}
        self.classes_ = {task.name: task.classes for task in tasks if task.classes}
        self.validation_ = pd.DataFrame(summary["validation"].values(), list(self.tasks_))
        self.task_weights_, self.history_ = summary["task_weights"], summary["history"]
        self.position_bias_ = pd.DataFrame(summary["position_bias"])
        shares = summary.get("importances", {})
        self.feature_importances_ = pd.DataFrame(shares.values(), list(shares), list(self.tasks_))
        return self

    def _frame(self, features: Any, name: str = "features", by: Any = None) -> pd.DataFrame:
        check_is_fitted(self)
        return as_frame(features, name, [*self.columns_, *self.tasks_, *as_names(by)])

    def _by_task(self, frame: pd.DataFrame) -> Iterator[tuple[Task, np.ndarray]]:
        return zip(self.predictor_.tasks, self.predictor_.predict_with_gates(frame)[0], strict=True)

    def predict(self, features: Any) -> pd.DataFrame:
        """A column per task: the positive label's probability, the likeliest class or an amount."""
        frame = self._frame(features)
        pairs = self._by_task(frame)
        return pd.DataFrame({task.name: task.answer(values) for task, values in pairs}, frame.index)

    def predict_proba(self, features: Any) -> pd.DataFrame:
        """A column `task=label` for each class of each task that has classes."""
        frame = self._frame(features)
        columns: dict[str, np.ndarray] = {}
        for task, values in self._by_task(frame):
            columns |= task.by_class(values)
        return pd.DataFrame(columns, frame.index)

    def explain(self, row: Any) -> pd.DataFrame:
        """What each column of one row adds to each task's prediction, in that task's units.

        `row` is a Series, a dict or a table of one row. The result's last line is the prediction
        for a typical row, so that a task's lines sum to its prediction for this one. For a
        multiclass task, that is the probability of the likeliest class.
        """
        one = isinstance(row, pd.Series | Mapping)
        if len(frame := self._frame([dict(row)] if one else row, "row")) != 1:
            raise InputError(f"explain takes one row, and this is {len(frame)}; pick one.")
        return contributions(self.predictor_, self.predictor_.featurizer.features.read(frame))

    def rank(
        self,
        candidates: Any,
        weights: Mapping[str, float],
        by: str | Sequence[str] | None = None,
        top: int | None = None,
        combine: str = "sum",
    ) -> pd.DataFrame:
        """The `top` candidates of each query, best first, with `score` and `rank` added.

        Args:
            weights: By task, by group, or by `task=label` for one class. They may be negative.
            by: The columns that identify a query. Without any, all rows compete.
            combine: `sum` of weight times prediction, or `product` of prediction to the weight.
        """
        frame = self._frame(candidates, "candidates", by)
        ranks = self.rank_table(frame, weights, by, top, combine)
        best = frame.iloc[ranks.index].rename(columns={name: f"input_{name}" for name in ranks})
        return pd.concat([best, ranks.set_axis(best.index)], axis=1)

    def rank_table(
        self, table: pd.DataFrame, weights: Any, by: Any, top: int | None, combine: str
    ) -> pd.DataFrame:
        """`score` and `rank`, indexed by the position in `table` of each row that is kept."""
        frame = self._frame(table, "candidates", by)
        if top is not None:
            check_integer("top", top, 1)
        formula = Formula(self.predictor_.tasks, self.summary_["groups"], weights, combine)
        queries = query_numbers(frame, by)
        return ordered(*formula(self.predictor_.predict_with_gates(frame)[0]), queries, top)

    def evaluate(self, features: Any, targets: Any, by: Any = None, top: int = 10) -> pd.DataFrame:
        """A row of metrics per task. With `by`, also AUC and NDCG at `top` within each query."""
        frame, targets = self._frame(features, by=by), self._frame(targets, "targets")
        scores = self._evaluate(frame, targets, by, top)["tasks"]
        return pd.DataFrame(scores.values(), list(scores))

    def _evaluate(
        self, frame: pd.DataFrame, targets: pd.DataFrame, by: Any, top: int
    ) -> dict[str, Any]:
        check_aligned(frame, targets)
        check_integer("top", top, 1)
        tasks, queries = self.predictor_.tasks, query_numbers(frame, by) if as_names(by) else None
        labels = read_labels(tasks, targets)
        if np.isnan(labels).all():
            raise InputError(
                f"No row has a label; give a column for any of: {', '.join(self.tasks_)}."
            )
        predictions, utilization = self.predictor_.predict_with_gates(frame)
        scores = {
            task.name: task_scores(task, labels[:, k], predictions[k], queries, top)
            for k, task in enumerate(tasks)
        }
        return {
            "rows": len(frame),
            "tasks": scores,
            "expert_utilization": utilization.to_dict("index"),
            "details": {"curves": calibration_curves(tasks, labels, predictions), "row": frame[:1]},
        }

    def score(self, features: Any, targets: Any) -> float:
        """The mean over the tasks of AUC, or of R² for regression, for scikit-learn's searches."""
        scores = self.evaluate(features, targets).reindex(columns=["auc", "r2"])
        return float(scores.astype(float).mean(axis=1).mean())

    def expert_utilization(self, features: Any = None) -> pd.DataFrame:
        """Each task's mean gate weights, over `features` or else over the validation rows."""
        check_is_fitted(self)
        if features is None:
            return pd.DataFrame.from_dict(self.summary_["utilization"], "index")
        return self.predictor_.predict_with_gates(self._frame(features))[1]

    def plot_expert_utilization(self, features: Any = None) -> "Figure":
        from lsl_jax.report.plots import plot_utilization

        return plot_utilization(self.expert_utilization(features))

    def predict_table(self, table: pd.DataFrame, probabilities: bool = False) -> pd.DataFrame:
        frame, columns = self._frame(table), {}
        for task, values in self._by_task(frame):
            what = "probability" if task.kind == "binary" else "prediction"
            columns[f"{task.name}_{what}"] = task.answer(values)
            if task.kind == "multiclass" and not task.loss:
                columns[f"{task.name}_confidence"] = values.max(axis=1)
            columns |= task.by_class(values) if probabilities else {}
        return pd.DataFrame(columns, frame.index)

    def evaluate_table(
        self, table: pd.DataFrame, by: Any = None, top: int | None = None
    ) -> dict[str, Any]:
        if top is not None and not as_names(by):
            raise InputError("--top does nothing without --by; name the column of queries.")
        frame = self._frame(table, by=by)
        return self._evaluate(frame, frame, by, 10 if top is None else top)

    def _sections(self, results: dict[str, Any] | None, texts: Any) -> "list[Section]":
        from lsl_jax.report.sections import multitask_sections

        row = results["details"]["row"] if results else texts
        explained = None if row is None else self.explain(row)
        return multitask_sections(self.summary_, self.tasks_, self.columns_, results, explained)

    @property
    def text_encoder(self) -> Encoder | None:
        return self.predictor_.featurizer.encoder

    @property
    def expected_columns(self) -> list[str]:
        return [*self.columns_, *self.tasks_]

    def _rows(self, values: Any) -> pd.DataFrame:
        return self._frame(values)

    def _blank_row(self) -> pd.DataFrame:
        return pd.DataFrame("", [0], list(self.columns_), "str")
