"""How well predicted probabilities match true labels."""

from typing import Any

import numpy as np
from sklearn.metrics import precision_recall_fscore_support


def calibration_error(confidence: np.ndarray, correct: np.ndarray, bins: int = 10) -> float:
    """ECE: the mean gap between confidence and accuracy, over bins of equal width."""
    which = np.minimum(confidence * bins, bins - 1).astype(int)
    return float(abs(np.bincount(which, confidence - correct)).sum() / len(confidence))


def calibration_curve(predicted: np.ndarray, observed: np.ndarray) -> list[list[float]]:
    """The mean of each, in up to ten bins of equal size by the prediction."""
    bins = np.array_split(
        np.argsort(predicted, kind="stable"), np.clip(len(predicted) // 20, 1, 10)
    )
    return [[float(values[rows].mean()) for rows in bins] for values in (predicted, observed)]


def classification_scores(
    truth: np.ndarray, probabilities: np.ndarray, classes: np.ndarray
) -> dict[str, Any]:
    """`truth` holds class numbers. A label that the model lacks is -1, and counts as an error."""
    predicted = probabilities.argmax(1)
    seen = np.union1d(truth[truth >= 0], predicted)
    table = precision_recall_fscore_support(
        truth, predicted, labels=seen, average=None, zero_division=0
    )
    return {
        "unknown_labels": int((truth < 0).sum()),
        "accuracy": float((predicted == truth).mean()),
        "macro_f1": float(table[2].mean()),
        "ece": calibration_error(probabilities.max(1), predicted == truth),
        "classes": {
            str(classes[k]): {
                "precision": float(p),
                "recall": float(r),
                "f1": float(f),
                "rows": int(n),
            }
            for k, p, r, f, n in zip(seen, *table, strict=True)
        },
        "details": {"truth": truth, "predicted": predicted},
    }
