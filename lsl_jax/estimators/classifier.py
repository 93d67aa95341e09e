"""From a classifier's probabilities to labels, output columns and scores."""

from abc import abstractmethod
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin

from lsl_jax.data.names import find_column
from lsl_jax.errors import InputError
from lsl_jax.estimators.base import Estimator
from lsl_jax.estimators.labels import class_numbers, given_labels
from lsl_jax.estimators.scores import classification_scores
from lsl_jax.estimators.texts import as_texts


class Classifier(ClassifierMixin, Estimator):
    classes_: np.ndarray

    @abstractmethod
    def predict_proba(self, rows: Any) -> np.ndarray: ...

    def _inputs(self, table: pd.DataFrame, text_column: str) -> Any:
        """The part of a file's table that the model reads."""
        return as_texts(table[find_column(table, text_column, "--text-column")], text_column)

    def _scores(self, rows: Any, truth: np.ndarray) -> dict[str, Any]:
        """The metrics on rows whose class numbers are `truth`."""
        return classification_scores(truth, self.predict_proba(rows), self.classes_)

    def predict(self, rows: Any, min_confidence: float | None = None) -> np.ndarray:
        """The likeliest label of each row, or None where its probability is below the minimum."""
        _check_confidence(min_confidence)
        return self._decide(self.predict_proba(rows), min_confidence)

    def _decide(self, probabilities: np.ndarray, min_confidence: float | None) -> np.ndarray:
        labels = self.classes_[probabilities.argmax(1)]
        if min_confidence is None:
            return labels
        labels = labels.astype(object)
        labels[probabilities.max(1) < min_confidence] = None
        return labels

    def predict_table(
        self,
        table: pd.DataFrame,
        text_column: str = "text",
        min_confidence: float | None = None,
        probabilities: bool = False,
    ) -> pd.DataFrame:
        _check_confidence(min_confidence)
        shares = self.predict_proba(self._inputs(table, text_column))
        columns = {"prediction": self._decide(shares, min_confidence), "confidence": shares.max(1)}
        if probabilities:
            columns |= {f"p({c})": p for c, p in zip(self.classes_, shares.T, strict=True)}
        return pd.DataFrame(columns).round(6)

    def evaluate_table(
        self, table: pd.DataFrame, text_column: str = "text", label_column: str = "label"
    ) -> dict[str, Any]:
        rows = self._inputs(table, text_column)
        known, labels = given_labels(
            table[find_column(table, label_column, "--label-column")], label_column
        )
        truth = class_numbers(labels, self.classes_.tolist())
        if not (truth >= 0).any():
            names = ", ".join(map(repr, self.classes_.tolist()[:10]))
            raise InputError(f"No row has one of the model's labels ({names}); check the file.")
        counts = {"rows": len(labels), "rows_without_label": len(known) - len(labels)}
        return counts | self._scores(rows[known], truth)


def _check_confidence(value: Any) -> None:
    if value is not None and not (isinstance(value, int | float | np.floating) and 0 <= value <= 1):
        raise InputError(f"min_confidence is {value!r}; give a number from 0 to 1.")
