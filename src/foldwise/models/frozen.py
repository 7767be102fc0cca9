"""What scikit-learn's tools ask of a model that is fitted once and for all."""

from typing import Any, NoReturn, Self

import numpy as np

from foldwise.arrays import Array
from foldwise.data.dataset.target import TargetCoding
from foldwise.data.table.schema import Schema
from foldwise.errors import InputError


class Frozen:
    """With this, `FrozenEstimator`, the scorers and `sklearn.inspection` take a model as it is."""

    schema: Schema
    coding: TargetCoding

    def fit(self, *arguments: Any, **options: Any) -> NoReturn:
        raise InputError(
            "This model is the finished result of select, and cannot be fitted again. For other rows, call select "
            "again. To use it as it is inside a scikit-learn tool, wrap it in sklearn.frozen.FrozenEstimator."
        )

    @property
    def n_features_in_(self) -> int:
        return self.schema.width

    @property
    def feature_names_in_(self) -> Array:
        if not self.schema.named:
            raise AttributeError("The model was fitted to columns without names.")
        return np.array([column.name for column in self.schema.columns], object)

    def __sklearn_clone__(self) -> Self:
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, InputTags, RegressorTags, Tags, TargetTags

        is_of_numbers = self.coding.task == "regression"
        return Tags(
            estimator_type="regressor" if is_of_numbers else "classifier",
            target_tags=TargetTags(required=True, multi_output=self.coding.columns > 1),
            classifier_tags=None if is_of_numbers else ClassifierTags(multi_label=self.coding.task == "multilabel"),
            regressor_tags=RegressorTags() if is_of_numbers else None,
            input_tags=InputTags(allow_nan=True, sparse=True),
        )
