"""The pre-training methods, and the settings of a run."""

from dataclasses import dataclass
from typing import NamedTuple

from netgame.errors import InputError, require_choice, require_count, require_number
from netgame.limits import require_memory
from netgame.options import option_name
from netgame.privacy.mechanism import Mechanism, settings_of
from netgame.privacy.registry import offered


class Recipe(NamedTuple):
    """What a method adds to plain contrastive learning. Zero leaves a part out."""

    removal: float = 0.0  # the edge-removal set R, as a share of a view's ties
    keeping: float = 0.0  # the edge-keeping set, likewise
    variance_weight: float = 0.0  # Xu et al.'s β
    environments: int = 0  # their K
    by_risk: bool = True  # R is drawn by p_del, or else uniformly
    adversary: str | None = None  # the distance that GAL's adversary estimates


_FULL = Recipe(removal=0.3, keeping=0.2, variance_weight=0.1, environments=3)
METHODS = {
    "operator": _FULL,
    "no-keeping": _FULL._replace(keeping=0.0),
    "uniform-removal": _FULL._replace(by_risk=False),
    "no-operator": _FULL._replace(removal=0.0, keeping=0.0),
    "no-variance": _FULL._replace(variance_weight=0.0, environments=0),
    "gcc": Recipe(),
    "edgerand": Recipe(),
    "lapgraph": Recipe(),
    "gal-w": Recipe(adversary="wasserstein"),
    "gal-tv": Recipe(adversary="total variation"),
}
TUNABLE = ("removal", "keeping", "variance_weight", "environments")
PAPER_SIZES = {
    "steps": 132,
    "batch": 128,
    "view_size": 64,  # ours: GCC's views have no limit, and a median of 41 users on LastFM Asia
    "width": 64,
    "rounds": 4,
    "eigenvectors": 32,
}
_SIZE_LIMITS = {
    "view_size": (2, 512),
    "width": (2, 1024),
    "rounds": (1, 16),
    "eigenvectors": (0, 512),
}


@dataclass(frozen=True)
class Architecture:
    """The sizes that an encoder needs in order to run."""

    view_size: int
    width: int
    rounds: int
    eigenvectors: int = 0

    def __post_init__(self) -> None:
        for name, (least, most) in _SIZE_LIMITS.items():
            require_count(name, getattr(self, name), least)
            require_number(name, getattr(self, name), most=most)

    @property
    def bytes_per_view(self) -> float:
        """A generous estimate, with the values that a gradient keeps."""
        columns = self.view_size + self.eigenvectors + self.width * (self.rounds + 1)
        return 40.0 * self.view_size * columns


@dataclass(frozen=True, kw_only=True)
class Pretraining:
    """How to pre-train an encoder. A setting that the method has no use for is an error.

    Args:
        method: "operator"; its ablations "no-keeping", "uniform-removal", "no-operator" and
            "no-variance"; or "gcc", "edgerand", "lapgraph", "gal-w" or "gal-tv".
        steps: Training steps.
        batch: Centres in a step.
        view_size: The most users in a view.
        width: Numbers in an embedding.
        rounds: Rounds of messages.
        eigenvectors: How many of GCC's positional features a user in a view has.
        removal: The share of a view's ties drawn to go. This and the next three default to the
            method's own.
        keeping: The share drawn to stay regardless.
        variance_weight: The weight of the variance loss.
        environments: How many views that variance is over.
        epsilon: The privacy loss of "edgerand" or "lapgraph".
        seed: Of the views and weights, never of the privacy noise.

    Examples:
        >>> ng.Pretraining(method="lapgraph", epsilon=5).is_formal
        True
    """

    method: str = "operator"
    steps: int = 300
    batch: int = 64
    view_size: int = 32
    width: int = 32
    rounds: int = 3
    eigenvectors: int = 0
    removal: float | None = None
    keeping: float | None = None
    variance_weight: float | None = None
    environments: int | None = None
    epsilon: float | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        require_choice("method", self.method, METHODS)
        require_count("steps", self.steps)
        require_count("batch", self.batch, 2)
        require_count("seed", self.seed, 0)
        self._check_method_settings()
        require_memory(
            self.architecture.bytes_per_view * self.views_per_step,
            f"A step of {self.views_per_step:,} views",
            "Use a smaller batch, view size or width.",
        )

    def _check_method_settings(self) -> None:
        applies = {name: getattr(METHODS[self.method], name) for name in TUNABLE}
        for name, used in {**applies, "epsilon": self.is_formal}.items():
            if not used and getattr(self, name) is not None:
                raise InputError(
                    f"{option_name(name)} does not apply to {self.method}. Leave it out."
                )
        if self.is_formal:
            if self.epsilon is None:
                raise InputError(
                    f"{self.method} needs {option_name('epsilon')}, the privacy loss you accept."
                )
            require_number("epsilon", self.epsilon, above=0)
        for name, most in (("removal", 1), ("keeping", 1), ("variance_weight", None)):
            if getattr(self, name) is not None:
                require_number(name, getattr(self, name), above=0, most=most)
        if self.environments is not None:  # two points are equally far from their mean
            require_count("environments", self.environments, 3)

    @property
    def is_formal(self) -> bool:
        """Whether the method trains on a differentially private release of the graph."""
        return self.method in offered("graph")

    @property
    def mechanism(self) -> Mechanism:
        """The release that a formal method trains on."""
        return settings_of(offered("graph")[self.method], {"epsilon": self.epsilon})

    @property
    def architecture(self) -> Architecture:
        """The encoder's sizes."""
        return Architecture(self.view_size, self.width, self.rounds, self.eigenvectors)

    @property
    def recipe(self) -> Recipe:
        """The method's parts, with the settings given."""
        given = {name: getattr(self, name) for name in TUNABLE if getattr(self, name) is not None}
        return METHODS[self.method]._replace(**given)

    @property
    def views_per_step(self) -> int:
        """How many views a step draws and encodes."""
        recipe = self.recipe
        return self.batch * (4 if recipe.adversary else 2 + recipe.environments)
