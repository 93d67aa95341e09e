"""What a fitted few-label model says of a text: its class, its novelty and its matches."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, softmax
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from lsl_jax.errors import InputError
from lsl_jax.estimators.classifier import check_share
from lsl_jax.estimators.metrics import classification_scores, examples_of
from lsl_jax.estimators.multi_label import MultiLabelClassifier
from lsl_jax.linear.novelty import Novelty
from lsl_jax.recipes.encoder import Encoder
from lsl_jax.recipes.few_label.predictor import FewLabelPredictor
from lsl_jax.training.progress import showing

_TEXTS_AT_ONCE = 50_000


class TextClassifier(MultiLabelClassifier):
    predictor_: FewLabelPredictor
    _novelty: Novelty | None

    @property
    def thresholds_(self) -> np.ndarray | None:
        return self.predictor_.thresholds

    def _in_parts(
        self, texts: Any, function: Callable[[pd.Series], Any], extra: int = 0
    ) -> np.ndarray:
        """The `function` gives a column for each class, and `extra` more."""
        texts = self._as_texts(texts)
        with showing(self.verbose):
            parts = [
                function(texts[start : start + _TEXTS_AT_ONCE])
                for start in range(0, len(texts), _TEXTS_AT_ONCE)
            ]
        return np.concatenate(parts or [np.zeros((0, len(self.classes_) + extra))], dtype=float)

    def predict_proba(self, rows: Any) -> np.ndarray:
        """`[texts, classes]` probabilities, in the order of `classes_`."""
        check_is_fitted(self)
        return self._in_parts(rows, self.predictor_.predict)

    def novelty(self, texts: Any) -> np.ndarray:
        """From 0 to 1: how unlike every class each text is.

        It is the estimated share of the classes' own texts that are more typical. So about one in
        twenty of those is above 0.95, and most texts on another subject are.
        """
        return self._with_novelty(texts)[1]

    def _with_novelty(self, texts: Any) -> tuple[np.ndarray, np.ndarray]:
        """The probabilities and the novelty, from one pass of the encoder."""
        check_is_fitted(self)
        if (novelty := self._novelty) is None:
            raise InputError(
                "This model cannot score novelty, as it is from version 0.1 or saw too few texts; "
                "fit it again, with a pool or with two labeled texts in each class."
            )

        def both(part: pd.Series) -> np.ndarray:
            logits, vectors, *_ = self.predictor_.outputs(part)
            scores = np.where(part == "", 1, novelty(np.asarray(vectors)))
            return np.column_stack([self.predictor_.probabilities(logits), scores])

        found = self._in_parts(texts, both, extra=1)
        return found[:, :-1], found[:, -1]

    def predict(
        self, rows: Any, min_confidence: float | None = None, max_novelty: float | None = None
    ) -> Any:
        """The likeliest label of each text; or a list, if the fit had several labels a text.

        Args:
            min_confidence: Below this probability, the answer is None.
            max_novelty: Above this `novelty`, such as 0.95, the answer is "none of these": None,
                or `[]` in place of a list.
        """
        if max_novelty is None:
            return super().predict(rows, min_confidence)
        return self._screened(rows, min_confidence, max_novelty)[0]

    def _screened(
        self, texts: Any, min_confidence: float | None, max_novelty: float
    ) -> tuple[Any, np.ndarray, np.ndarray]:
        """The answers, the probabilities and the novelty."""
        check_share("min_confidence", min_confidence)
        check_share("max_novelty", max_novelty)
        chances, novelty = self._with_novelty(texts)
        labels = self._decide(chances, min_confidence or 0)
        for row in np.flatnonzero(novelty > max_novelty):
            labels[row] = None if self.thresholds_ is None else []
        return labels, chances, novelty

    def predict_table(
        self,
        table: pd.DataFrame,
        text_column: Any = None,
        min_confidence: float | None = None,
        probabilities: bool = False,
        max_novelty: float | None = None,
        novelty: bool = False,
    ) -> pd.DataFrame:
        if max_novelty is None and not novelty:
            return super().predict_table(table, text_column, min_confidence, probabilities)
        texts, most = self._inputs(table, text_column), 1 if max_novelty is None else max_novelty
        labels, chances, scores = self._screened(texts, min_confidence, most)
        columns = self._columns(labels, chances, probabilities)
        columns.insert(2, "novelty", scores.round(6))
        return columns

    def match_proba(self, texts: Any) -> np.ndarray:
        """`[texts, classes]` from PCM's matching head. A text may match several classes or none."""
        check_is_fitted(self)
        if not self._has_matching_head:
            raise InputError("This model keeps no matching head; fit one with method 'pcm'.")
        return expit(self._in_parts(texts, lambda part: self.predictor_.outputs(part).matches))

    @property
    def _has_matching_head(self) -> bool:
        return self.predictor_.network["settings"].get("heads", "k-way") != "k-way"

    def _scores(self, rows: pd.Series, truth: np.ndarray) -> dict[str, Any]:
        outputs = self.predictor_.outputs(rows) if self._has_matching_head else None
        chances = softmax(outputs.logits, axis=1) if outputs else self.predictor_.predict(rows)
        scores = classification_scores(truth, chances, self.classes_)
        if outputs and outputs.matches is not None:
            scores["matching_accuracy"] = float((outputs.matches.argmax(1) == truth).mean())
        right, known = chances.argmax(1) == truth, truth >= 0
        shown = examples_of(right & known, ~right & known)
        scores["details"]["examples"] = [(rows.iloc[i], self.classes_[truth[i]]) for i in shown]
        return scores

    @property
    def text_encoder(self) -> Encoder:
        return self.predictor_.encoder

    def _rows(self, values: Any) -> pd.Series:
        return self._as_texts(values)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        return tags
