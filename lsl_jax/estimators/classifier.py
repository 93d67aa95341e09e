"""From a text classifier's probabilities to labels, output columns and scores."""

from abc import abstractmethod
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin

from lsl_jax.data.reading import find_column
from lsl_jax.errors import InputError
from lsl_jax.estimators.base import Estimator
from lsl_jax.estimators.labels import as_labels, class_numbers
from lsl_jax.estimators.texts import as_texts


class Classifier(ClassifierMixin, Estimator):
    classes_: np.ndarray

    @abstractmethod
    def predict_proba(self, texts: Any) -> np.ndarray: ...

    @abstractmethod
    def _scores(self, texts: list[str], truth: np.ndarray) -> dict[str, Any]:
        """The metrics on texts whose class numbers are `truth`."""

    def predict(self, texts: Any, min_confidence: float | None = None) -> np.ndarray:
        """The likeliest label of each text, or None where its probability is below the minimum."""
        _check_confidence(min_confidence)
        return self._decide(self.predict_proba(texts), min_confidence)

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
        shares = self.predict_proba(table[find_column(table, text_column, "--text-column")])
        columns = {"prediction": self._decide(shares, min_confidence), "confidence": shares.max(1)}
        if probabilities:
            columns |= {f"p({c})": p for c, p in zip(self.classes_, shares.T, strict=True)}
        return pd.DataFrame(columns).round(6)

    def evaluate_table(
        self, table: pd.DataFrame, text_column: str = "text", label_column: str = "label"
    ) -> dict[str, Any]:
        texts = as_texts(table[find_column(table, text_column, "--text-column")], text_column)
        labels = as_labels(table[find_column(table, label_column, "--label-column")], label_column)
        known = [row for row, label in enumerate(labels) if label is not None]
        truth = class_numbers([labels[row] for row in known], self.classes_.tolist())
        if not (truth >= 0).any():
            names = ", ".join(map(repr, self.classes_.tolist()[:10]))
            raise InputError(f"No row has one of the model's labels ({names}); check the file.")
        counts = {"rows": len(known), "rows_without_label": len(texts) - len(known)}
        return counts | self._scores([texts[row] for row in known], truth)


def _check_confidence(value: Any) -> None:
    if value is not None and not (isinstance(value, int | float | np.floating) and 0 <= value <= 1):
        raise InputError(f"min_confidence is {value!r}; give a number from 0 to 1.")
