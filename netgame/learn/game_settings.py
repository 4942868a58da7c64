"""What `HNL` and `Independent` share beside Algorithm 1: checks, costs, and which pairs to fit."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from netgame.data.table import TRANSFORMS
from netgame.device.devices import device_room
from netgame.errors import InputError, require_choice, require_count, require_number
from netgame.learn.candidates import CHOICES, candidate_cost
from netgame.learn.estimator import Cost, Workspace
from netgame.limits import memory_budget
from netgame.options import option

FROM_SCHEDULE: Any = None  # the default of `rounds` and `steps`, which depends on `tolerance`
_SCHEDULE_WHEN_CONVERGING = {"rounds": 200, "steps": 25}
_GROWTH_ON_SCHEDULE, _GROWTH_WHEN_CONVERGING = 1.0, 30.0
# At the peak of XLA's plans, which `python -m benchmarks.gpu --compile-only` checks.
_ARRAYS_ON_DEVICE, _BYTES_OF_RANDOM_START = 19, 16  # N × N arrays; and more for each cell
# Users. The time of every pair grows as their cube, and passes that of candidates at the first
# limit. A fit that is to converge needs every pair, for as long as the wait is bearable. So does a
# negative β on a sparse table, where candidates lose a third of the precision.
_DENSE_ON_CPU_UP_TO, _BEARABLE_UP_TO = 400, 4000


@dataclass(frozen=True, kw_only=True)
class GameSettings:
    """The settings that both estimators have. `HNL` describes them, and each has its defaults."""

    beta: float
    theta1: float
    theta2: float
    rounds: int
    steps: int
    tolerance: float | None
    step_size: float | None
    transform: str | None
    condition: bool
    precision: str
    candidates: str
    name: ClassVar[str]
    schedule: ClassVar[dict[str, int]]  # the rounds and steps without a tolerance
    homophilous: ClassVar[bool]  # whether θ₂ weighs tr(BᵀLB), or else ‖B‖²

    def __post_init__(self) -> None:
        usual = self.schedule if self.tolerance is None else _SCHEDULE_WHEN_CONVERGING
        for name, count in usual.items():
            if getattr(self, name) is FROM_SCHEDULE:
                object.__setattr__(self, name, count)
            require_count(name, getattr(self, name))
        require_number("beta", self.beta)
        if self.beta == 0:
            raise InputError("With beta = 0 ties have no effect on actions. Give another beta.")
        require_number("theta1", self.theta1, least=0)
        require_number("theta2", self.theta2, above=0)
        require_choice("precision", self.precision, ("float32", "float64"))
        if self.tolerance is not None:
            require_number("tolerance", self.tolerance, above=0, below=1)
        if self.step_size is not None:
            require_number("step_size", self.step_size, above=0)
        if self.transform is not None:
            require_choice("transform", self.transform, TRANSFORMS)
        require_choice("candidates", self.candidates, CHOICES)
        if self.candidates == "on" and (obstacle := self._needs_every_pair()):
            raise InputError(
                f"{obstacle} needs every pair, so it cannot be used with "
                f"{option('candidates', 'on')}. Use the default settings, or "
                f"{option('candidates', 'off')}."
            )

    def transform_for(self, workspace: Workspace) -> str:
        """log1p for counts and ratings; none when every cell is present, as in an equilibrium."""
        is_full = workspace.popularity().min() == workspace.shape[0]
        return workspace.choose_transform(self.transform, "none" if is_full else "log1p")

    def cost(self, shape: tuple[int, int]) -> Cost:
        if self.uses_candidates(shape):
            return candidate_cost(shape, passes=self.rounds * (self.steps + 3))
        return self._dense_cost(shape[0])

    def uses_candidates(
        self, shape: tuple[int, int], device: str = "auto", is_sparse: bool = False
    ) -> bool:
        """Whether a table of this shape is fitted on candidate pairs, and so approximately."""
        if self.candidates != "auto" or self._needs_every_pair():
            return self.candidates == "on"
        cost, room = self._dense_cost(shape[0]), device_room(device)
        if room is not None:
            return cost.on_device > room or cost.memory - cost.on_device > memory_budget()
        needs_all = self.tolerance is not None or (is_sparse and self.beta < 0)
        limit = _BEARABLE_UP_TO if needs_all else _DENSE_ON_CPU_UP_TO
        is_slow = shape[0] > limit and device != "mesh"
        return is_slow or cost.memory > memory_budget()

    def _dense_cost(self, users: int) -> Cost:
        cells, width = float(users) ** 2, np.dtype(self.precision).itemsize
        start = _BYTES_OF_RANDOM_START if getattr(self, "start", None) == "paper" else 0
        return Cost(
            memory=cells * (48 + 20 * width + start),
            operations=2 * cells * users * self.rounds * (self.steps + 5),
            on_device=cells * (_ARRAYS_ON_DEVICE * width + start),
        )

    def _needs_every_pair(self) -> str | None:
        """The setting, if any, that candidate pairs cannot honour."""
        if self.step_size is not None:
            return "A fixed step size, as in the paper's preset,"
        return None


def coefficients(settings: GameSettings) -> tuple[float, float, float, float]:
    """β, θ₁, θ₂ and the misfit's weight in the G-step, which is below 1 once B is eliminated."""
    misfit = 1.0 if settings.homophilous else settings.theta2 / (1 + settings.theta2)
    return float(settings.beta), float(settings.theta1), float(settings.theta2), float(misfit)


def max_growth(settings: GameSettings) -> float:
    """The most that a log-weight may grow in one adaptive step."""
    return _GROWTH_ON_SCHEDULE if settings.tolerance is None else _GROWTH_WHEN_CONVERGING
