"""The optimisers' hyperparameters. Their update rules are Keras's, and are compiled into the training loop."""

from abc import ABC, abstractmethod
from typing import Literal

import numpy as np
from sklearn.base import BaseEstimator

from foldwise.arguments import check_choice, check_number, check_positive
from foldwise.errors import InputError
from foldwise.kernels.mlp.optimizer_step import ADAM, MOMENTUM, NESTEROV, OptimizerConfig

SCHEDULES = ("constant", "cosine")


class Optimizer(BaseEstimator, ABC):  # type: ignore[misc]
    """Derives from scikit-learn's base class, so that nested parameters such as `optimizer__learning_rate` work."""

    learning_rate: float | Literal["auto"]
    weight_decay: float | Literal["auto"]
    schedule: str
    warmup: float | Literal["auto"]

    @abstractmethod
    def _method_and_betas(self) -> tuple[int, float, float]:
        """The kernel's code for the method, and the decay rates of its first and second moments."""

    def kernel_config(self, total_steps: int) -> OptimizerConfig:
        """The validated hyperparameters, for a fit of `total_steps` steps."""
        method, beta1, beta2 = self._method_and_betas()
        learning_rate = check_positive("learning_rate", self.learning_rate)
        warmup_steps = int(check_number("warmup", self.warmup, below=1) * total_steps)
        schedule = check_choice("schedule", self.schedule, SCHEDULES)
        return OptimizerConfig(
            method=method,
            learning_rate=learning_rate,
            momentum=beta1,
            beta2=beta2,
            weight_decay=check_number("weight_decay", 0.0 if self.weight_decay is None else self.weight_decay),
            warmup_steps=warmup_steps,
            cosine_steps=total_steps - warmup_steps if schedule == "cosine" else 0,
        )


class SGD(Optimizer):
    """Stochastic gradient descent with momentum: v ← μv − ηg, then θ += v, or with `nesterov` θ += μv − ηg.

    `weight_decay` is decoupled: each step multiplies every parameter by 1 − η·`weight_decay`. `schedule` is
    "constant" or "cosine", and `warmup` is the fraction of the steps over which the learning rate first rises from 0.
    """

    def __init__(
        self,
        learning_rate: float = 0.01,
        momentum: float = 0.0,
        nesterov: bool = False,
        *,
        weight_decay: float = 0.0,
        schedule: str = "constant",
        warmup: float = 0.0,
    ) -> None:
        self.learning_rate = learning_rate
        self.momentum = momentum
        self.nesterov = nesterov
        self.weight_decay = weight_decay
        self.schedule = schedule
        self.warmup = warmup

    def _method_and_betas(self) -> tuple[int, float, float]:
        if np.ndim(self.nesterov) or self.nesterov not in (True, False):
            raise InputError(f"nesterov must be True or False, not {self.nesterov!r}.")
        method = NESTEROV if self.nesterov else MOMENTUM
        return method, check_number("momentum", self.momentum, below=1), 0.0


class Adam(Optimizer):
    """Adam, with ε = 1e-7 added to the uncorrected √v. `weight_decay`, `schedule` and `warmup` are as for `SGD`.

    A parameter that is "auto" takes the value that a network with `optimizer=None` would use on the same table.
    """

    def __init__(
        self,
        learning_rate: float | Literal["auto"] = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        *,
        weight_decay: float | Literal["auto"] = 0.0,
        schedule: str = "constant",
        warmup: float | Literal["auto"] = 0.0,
    ) -> None:
        self.learning_rate = learning_rate
        self.beta1 = beta1
        self.beta2 = beta2
        self.weight_decay = weight_decay
        self.schedule = schedule
        self.warmup = warmup

    def _method_and_betas(self) -> tuple[int, float, float]:
        return ADAM, check_number("beta1", self.beta1, below=1), check_number("beta2", self.beta2, below=1)
