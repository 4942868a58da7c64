"""Gaussian noise, Laplace noise and randomised response that stay private in floating point.

`calibration` proves how much is needed, and `sampler` draws it; OpenDP's sampler is an alternative.
docs/methods/sampler.md has the argument.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from netgame.errors import InputError, require_choice, require_number
from netgame.options import option
from netgame.privacy.calibration import (
    classical_sigma,
    gaussian_sigma,
    laplace_scale,
    least_float,
    replacement_probability,
)
from netgame.privacy.sampler import (
    MOST_CELLS,
    Entropy,
    add_on_grid,
    bernoulli,
    grid_for,
    system_entropy,
    uniform_integers,
)

MOST_LEVELS = 2**24  # of a randomised response
_KINDS = ("gaussian", "laplace")
_SIGMAS: dict[str, Callable[[float, float, float], float]] = {
    "exact": gaussian_sigma,
    "classical": classical_sigma,
}
_LEAST_SCALE, _MOST_SCALE = 1e-290, 1e290  # the grid and the noise stay normal floats
_OPENDP_BLOCK = 1 << 14


@dataclass(frozen=True, kw_only=True)
class Noise:
    """A noise distribution, and the source of random bits from which it is drawn."""

    kind: str  # "gaussian" or "laplace"
    scale: float  # σ, or the Laplace scale
    magnitude: float  # the public bound on |x|
    sampler: str = "grid"
    calibration: str | None = None  # what chose σ: "exact", "classical" or "opendp"
    entropy: Entropy = system_entropy  # OpenDP's sampler reads the system's whatever this is

    def __post_init__(self) -> None:
        require_choice("noise", self.kind, _KINDS)
        require_choice("sampler", self.sampler, ("grid", "opendp"))
        if not _LEAST_SCALE <= self.scale <= _MOST_SCALE:
            raise InputError(
                f"The noise scale would be {self.scale:g}; it must be finite and positive, from "
                f"{_LEAST_SCALE:g} to {_MOST_SCALE:g}. Choose less extreme bounds or noise."
            )
        require_number("The bound on the values to be released", self.magnitude, least=0)
        if self.grid is None:
            _load_opendp()
        elif self.magnitude / self.grid >= MOST_CELLS:
            raise InputError(
                f"Noise of scale {self.scale:g} is too fine for float64 to carry on values as "
                f"large as {self.magnitude:g}. Ask for more noise (a lower {option('epsilon')} or "
                f"a higher {option('tau')}), or tighten the bounds."
            )

    @property
    def grid(self) -> float | None:
        """The power of two that every output is a multiple of; None under OpenDP."""
        return grid_for(self.scale) if self.sampler == "grid" else None

    @property
    def deviation(self) -> float:
        """The standard deviation."""
        return self.scale * (math.sqrt(2) if self.kind == "laplace" else 1)

    def using(self, entropy: Entropy) -> "Noise":
        """The same distribution, drawn from these bits."""
        return replace(self, entropy=entropy)

    def add(self, values: np.ndarray) -> np.ndarray:
        """A new float64 array: each value plus fresh, independent noise."""
        noisy = np.array(values, dtype=np.float64, order="C")
        if noisy.size and not (-self.magnitude <= noisy.min() and noisy.max() <= self.magnitude):
            raise InputError(
                f"A value is not a number within the public bound of ±{self.magnitude:g}. "
                "Clip the values to their bounds before adding noise."
            )
        if self.sampler == "grid":
            add_on_grid(self.kind, self.scale, noisy.reshape(-1), self.entropy)
        else:
            _add_with_opendp(self.kind, self.scale, noisy.reshape(-1))
        return noisy

    def card_fields(self) -> dict[str, Any]:
        """What a `Card` says about this noise."""
        return {
            "noise": self.kind,
            "scale": self.scale,
            "grid": self.grid,
            "sampler": self.sampler,
            "calibration": self.calibration,
        }


def calibrated_noise(
    kind: str,
    *,
    epsilon: float,
    delta: float | None = None,
    sensitivity: float,
    magnitude: float,
    calibration: str | None = None,
    sampler: str | None = None,
) -> Noise:
    """Noise that makes values of at most `magnitude` in size (ε, δ)-differentially private.

    `sensitivity` is in the L2 norm for Gaussian noise and the L1 norm for Laplace noise.
    """
    require_choice("noise", kind, _KINDS)
    if not 0 < sensitivity < math.inf:
        raise InputError(
            f"The sensitivity is {sensitivity:g}, so no finite and positive noise scale fits it. "
            "Choose bounds, and a beta, that are neither zero nor extreme."
        )
    if kind == "gaussian":
        require_choice("calibration", calibration := calibration or "exact", _SIGMAS)
        if not delta:
            raise InputError(
                f"Gaussian noise needs a {option('delta')} above 0. Give one well below 1 / the "
                "number of users, such as 1e-6."
            )
        scale = _SIGMAS[calibration](epsilon, delta, sensitivity)
    elif delta or calibration:
        needless = option("delta") if delta else option("calibration")
        raise InputError(f"{needless} does not apply to Laplace noise. Leave it out.")
    else:
        scale = laplace_scale(epsilon, sensitivity)
    if sampler == "opendp" and math.isfinite(scale):
        ours = scale
        scale = _certified_scale(kind, ours, float(epsilon), float(delta or 0), float(sensitivity))
        if kind == "gaussian" and scale > ours:
            calibration = "opendp"
    return Noise(
        kind=kind,
        scale=scale,
        magnitude=float(magnitude),
        sampler=sampler or "grid",
        calibration=calibration,
    )


def laplace(
    epsilon: float, sensitivity: float, magnitude: float, sampler: str | None = None
) -> Noise:
    """`calibrated_noise` for one stage of a release that needs no δ."""
    return calibrated_noise(
        "laplace", epsilon=epsilon, sensitivity=sensitivity, magnitude=magnitude, sampler=sampler
    )


def noise_at_scale(
    kind: str, scale: float, *, magnitude: float, sampler: str | None = None
) -> Noise:
    """Noise of a given scale, for an empirical release. It promises nothing."""
    return Noise(
        kind=kind, scale=float(scale), magnitude=float(magnitude), sampler=sampler or "grid"
    )


@dataclass(frozen=True)
class Response:
    """Randomised response for a value from 0 to 1.

    The value is rounded at random to one of some evenly spaced levels, which is then, with some
    probability, replaced by a uniform draw.
    """

    levels: int
    replaced: float  # that probability

    @classmethod
    def calibrated(cls, epsilon: float, levels: int | None = None) -> "Response":
        """The ε-private response, by default with the levels that give the least variance."""
        if levels is None:
            counts = np.unique(np.geomspace(2, MOST_LEVELS, 200).round().astype(int))
            rough = (cls(int(n), n / (np.expm1(epsilon) + n)) for n in counts)
            levels = min((one for one in rough if one.replaced < 1), key=cls.worst_variance).levels
        return cls(levels, replacement_probability(epsilon, levels))

    @property
    def changed(self) -> float:
        """The chance that a report is not the level that its value was rounded to."""
        return self.replaced * (1 - 1 / self.levels)

    @property
    def step(self) -> float:
        """The distance between levels."""
        return 1 / (self.levels - 1)

    def report(self, values: np.ndarray, entropy: Entropy) -> np.ndarray:
        """A fresh, independent level for each value, numbered from 0."""
        if values.size and not (values.min() >= 0 and values.max() <= 1):
            raise InputError("A value is not between 0 and 1. Clip it before it is reported.")
        places = values.ravel() if self.levels == 2 else values.ravel() * (self.levels - 1)
        codes = places.astype(np.min_scalar_type(self.levels))
        between = np.flatnonzero(places != codes)
        codes[between] += bernoulli(places[between] - codes[between], len(between), entropy)
        replaced = np.flatnonzero(bernoulli(self.replaced, len(codes), entropy))
        codes[replaced] = uniform_integers(self.levels, len(replaced), entropy)
        return codes.reshape(values.shape)

    def unbiased(self, codes: np.ndarray) -> np.ndarray:
        """Estimates whose means are the values behind these reports."""
        return 0.5 + (codes * self.step - 0.5) / (1 - self.replaced)

    def variance(self, squares: np.ndarray | float, rounding: np.ndarray | float) -> np.ndarray:
        """That of an estimate, given its value's (x − ½)² and the variance of its rounding."""
        kept, of_any = 1 - self.replaced, (1 + 2 * self.step) / 12
        return np.asarray(rounding / kept + self.replaced * (squares + of_any / kept) / kept)

    def worst_variance(self) -> float:
        """The largest variance of an estimate, which lies between the last two levels."""
        gaps = np.linspace(0, self.step, 65)
        return float(self.variance((0.5 - gaps) ** 2, gaps * (self.step - gaps)).max())


def _load_opendp() -> Any:
    """OpenDP's prelude, with the "contrib" feature that its float samplers need."""
    try:
        import opendp.prelude as dp
    except ImportError:
        raise InputError(
            f"{option('sampler', 'opendp')} needs OpenDP, which is not installed. Run pip install "
            f"'netgame[opendp]', or leave {option('sampler')} out."
        ) from None
    dp.enable_features("contrib")
    return dp


def _certified_scale(
    kind: str, scale: float, epsilon: float, delta: float, sensitivity: float
) -> float:
    """The least scale from `scale` up for which OpenDP's privacy map gives ε and δ."""
    dp = _load_opendp()

    def certified(candidate: float) -> bool:
        if candidate < scale:
            return False
        measurement = _measurement(kind, candidate)
        try:
            if kind == "laplace":
                return measurement.map(sensitivity) <= epsilon
            profile = dp.c.make_zCDP_to_approxDP(measurement).map(sensitivity)
            return profile.delta(epsilon) <= delta
        except dp.OpenDPException:  # its arithmetic overflowed, which certifies nothing
            return False

    found = least_float(certified, scale)
    if math.isinf(found):
        raise InputError(
            f"OpenDP certifies no noise scale for epsilon {epsilon:g} and delta {delta:g}. Choose "
            f"less extreme values, or leave {option('sampler')} out."
        )
    return found


def _add_with_opendp(kind: str, scale: float, values: np.ndarray) -> None:
    """Replace each of a flat float64 array's values by its noisy value."""
    measurement = _measurement(kind, scale)
    for start in range(0, values.size, _OPENDP_BLOCK):
        block = values[start : start + _OPENDP_BLOCK]
        block[:] = measurement(block.tolist())
        block += 0.0


def _measurement(kind: str, scale: float) -> Any:
    dp = _load_opendp()
    vectors = dp.vector_domain(dp.atom_domain(T=float, nan=False))
    if kind == "gaussian":
        return dp.m.make_gaussian(vectors, dp.l2_distance(T=float), scale)
    return dp.m.make_laplace(vectors, dp.l1_distance(T=float), scale)
