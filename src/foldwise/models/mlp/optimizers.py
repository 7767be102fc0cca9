"""The optimisers, as settings. Their update rules are Keras's."""

from abc import ABC, abstractmethod

from sklearn.base import BaseEstimator

from foldwise.arguments import check_choice, check_number
from foldwise.errors import InputError
from foldwise.kernels.mlp.optimizer_step import ADAM, MOMENTUM, NESTEROV, Rule


class Optimizer(BaseEstimator, ABC):  # type: ignore[misc]
    """scikit-learn's base class lets a grid reach in, as with `optimizer__learning_rate`."""

    learning_rate: float
    weight_decay: float
    schedule: str
    warmup: float

    @abstractmethod
    def _method(self) -> tuple[int, float, float]:
        """The kernel's number for the method, and the decay of its first and second moments."""

    def rule(self, steps: int) -> Rule:
        """The checked settings for a fit of `steps` steps."""
        method, first_decay, second_decay = self._method()
        rate = check_number("learning_rate", self.learning_rate, may_be_zero=False)
        warmup = int(check_number("warmup", self.warmup, below=1) * steps)
        falls = check_choice("schedule", self.schedule, ("constant", "cosine")) == "cosine"
        decay = check_number("weight_decay", self.weight_decay or 0.0)
        return Rule(method, rate, first_decay, second_decay, decay, warmup, steps - warmup if falls else 0)


class SGD(Optimizer):
    """v ← μv − ηg, then θ += v, or with `nesterov` θ += μv − ηg.

    `weight_decay` shrinks every parameter by η times that share at each step. `schedule` is "constant" or
    "cosine", and `warmup` is the share of the steps over which the rate first climbs from zero.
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

    def _method(self) -> tuple[int, float, float]:
        if self.nesterov not in (True, False):
            raise InputError(f"nesterov must be True or False, not {self.nesterov!r}.")
        return NESTEROV if self.nesterov else MOMENTUM, check_number("momentum", self.momentum, below=1), 0.0


class Adam(Optimizer):
    """Adam, with ε = 1e-7 added to the uncorrected √v. The other settings are as for `SGD`."""

    def __init__(
        self,
        learning_rate: float = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        *,
        weight_decay: float = 0.0,
        schedule: str = "constant",
        warmup: float = 0.0,
    ) -> None:
        self.learning_rate = learning_rate
        self.beta1 = beta1
        self.beta2 = beta2
        self.weight_decay = weight_decay
        self.schedule = schedule
        self.warmup = warmup

    def _method(self) -> tuple[int, float, float]:
        return ADAM, check_number("beta1", self.beta1, below=1), check_number("beta2", self.beta2, below=1)
