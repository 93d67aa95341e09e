"""What every estimator offers to the model folder and to the command line."""

import os
from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self

import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from lsl_jax.estimators.folder import Saved, write_folder


class Estimator(BaseEstimator, ABC):
    kind: ClassVar[str]
    """Names the class in a model folder."""

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the fitted model to a folder that `lsl_jax.load` opens."""
        check_is_fitted(self)
        write_folder(folder, self.kind, self.to_saved())

    @abstractmethod
    def to_saved(self) -> Saved: ...

    @classmethod
    @abstractmethod
    def from_saved(cls, saved: Saved) -> Self: ...

    @abstractmethod
    def predict_table(self, table: pd.DataFrame) -> pd.DataFrame:
        """The columns that `lsl-jax predict` adds to a file's rows.

        An override may take keyword options. The command refuses those that it does not declare.
        """

    @abstractmethod
    def evaluate_table(self, table: pd.DataFrame) -> dict[str, Any]:
        """What `lsl-jax evaluate` prints for a file with labels, with options as above.

        Values are JSON scalars, or `{row: {column: scalar}}` for a table. None marks a metric that
        the rows do not define.
        """
