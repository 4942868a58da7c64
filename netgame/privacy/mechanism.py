"""What all mechanisms share: their base class, the public bounds, and the three steps of a release.

1. `Mechanism.plan(facts)` writes the card and calibrates the noise, from public facts alone.
2. `Plan.prepare(data)` validates, clips and fits. It draws no noise.
3. The `Draw` that this returns adds fresh noise at each call.
"""

import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from typing import Any, ClassVar, Protocol, TypeAlias

import pandas as pd

from netgame import options
from netgame.data.graph import Graph
from netgame.data.records import Records
from netgame.data.table import TRANSFORMS, Actions
from netgame.errors import InputError, require_choice, require_count, require_number
from netgame.options import option, option_name, spelled, words_for
from netgame.privacy.card import Card
from netgame.privacy.registry import Procedure, mechanism_option
from netgame.privacy.sampler import Entropy

Released: TypeAlias = Actions | Graph | Records | pd.DataFrame  # the last: totals or statistics

LARGEST_BOUND, SMALLEST_BOUND = 1e100, 1e-100
LEAST_EPSILON, MOST_EPSILON = 1e-6, 500.0
LEAST_DELTA, MOST_DELTA = 1e-100, 1e-3
# The bounds whose flags differ from their fields.
BOUND_OPTIONS = {name: f"{name}_max" for name in ("benefit", "weight", "rho", "degree", "row_norm")}
PUBLIC_BOUNDS = "Choose bounds from public facts, never from the data."
_MEANINGS = {
    "benefit": "the largest absolute benefit",
    "weight": "the largest tie weight",
    "rho": "the largest |beta| × spectral radius",
    "value_min": "the smallest value, after any transform",
    "value_max": "the largest value, after any transform",
    "row_norm": "the Euclidean length to which each user's row is cut",
}
_CHOICES = {
    "noise": ("gaussian", "laplace"),
    "calibration": ("exact", "classical"),
    "sampler": ("grid", "opendp"),
    "transform": TRANSFORMS,
}


@dataclass(frozen=True, kw_only=True)
class Facts:
    """All that a plan may know about the input. Every field is public."""

    input: str  # "game", "actions" or "graph"
    users: int
    items: int | None = None
    has_user_list: bool = True  # whether `users` is public even where presence is protected
    has_catalogue: bool = True  # whether the list of items is public, even without one of users
    id_lists: str | None = None  # their fingerprint
    beta: float | None = None  # of a game; None if it was learned or fitted, and so is private
    origin: str = "given"  # `plan_release` refuses most guarantees if it is learned or fitted
    transform: str = "none"  # that a game's actions are already on
    # Public facts about the items, as text. Its index is the catalogue, as `People.items` has it.
    item_table: pd.DataFrame | None = field(default=None, compare=False, repr=False)
    item_group: str | None = None  # its column of groups, if one was named or it has only one


class Draw(Protocol):
    """Each call draws fresh noise, and so spends the card's epsilon again.

    The bits are the operating system's. Only an audit passes others, for trials that it discards.
    """

    def __call__(self, entropy: Entropy = ..., /) -> Released: ...


@dataclass(frozen=True)
class Plan:
    """A card, and the way to carry it out."""

    card: Card
    prepare: Callable[[Any], Draw]
    """Validates, clips and fits, and draws no noise. Every refusal of the data happens here.

    It is given a `QuadraticGame`, `Actions`, `Records` or `Graph` that is on exactly the public
    ids, in their canonical order. Under the unit `person`, records come as `People`.
    """
    data_range: float | None = None  # the width that the bounds allow the noised values
    drowned: bool = False  # whether the noise will leave nothing usable
    expected_error: float | None = None  # of a game's release, as a share of the actions' size
    method: str | None = None  # tells the owner which algorithm runs, where a mechanism has several
    columns: Sequence[str] = ()  # the further columns of records that `prepare` is to be given


@dataclass(frozen=True, kw_only=True, repr=False)
class Bounds:
    """Limits chosen from public facts. netgame never reads one off the data, and nor should you.

    Values outside a bound are clipped, and a graph past `rho` is scaled down. Only with `degree`
    can a game be refused: give it if the platform itself enforces it.

    Args:
        benefit: The largest absolute benefit.
        benefit_min: The least benefit, where they do not go as low as −`benefit`.
        weight: The largest weight of a tie.
        rho: The largest |β| × spectral radius; below 1.
        degree: The largest sum of one user's weights.
        value_min: The smallest value of a table, after any transform.
        value_max: The largest.
        row_norm: The Euclidean length to which each user's row is cut.
        max_records: The card then states an epsilon for people with at most this many records.

    Examples:
        >>> ng.Bounds(value_min=1, value_max=5)
        Bounds(value_min=1.0, value_max=5.0)
    """

    benefit: float | None = None
    benefit_min: float | None = None
    weight: float | None = None
    rho: float | None = None
    degree: float | None = None
    value_min: float | None = None
    value_max: float | None = None
    row_norm: float | None = None
    max_records: int | None = None

    def __post_init__(self) -> None:
        for name, value in self.given().items():
            if name == "max_records":
                require_count(_option_of(name), value)
            elif name == "rho":
                require_number(_option_of(name), value, above=0, below=1)
            else:
                is_signed = name in ("value_min", "value_max", "benefit_min")
                least = -LARGEST_BOUND if is_signed else SMALLEST_BOUND
                require_number(_option_of(name), value, least=least, most=LARGEST_BOUND)
            object.__setattr__(self, name, (int if name == "max_records" else float)(value))
        low, high = self.value_min, self.value_max
        if low is not None and high is not None and low > high:
            raise InputError(
                f"{option_name('value_min')} is {low:g}, above {option_name('value_max')} of "
                f"{high:g}. Swap them."
            )
        low, high = self.benefit_min, self.benefit
        if low is not None and high is not None and not -high <= low < high:
            raise InputError(
                f"{option_name('benefit_min')} is {low:g}, and {option_name('benefit_max')} "
                f"bounds a benefit's size by {high:g}. Give a value from {-high:g} up to, but "
                f"below, {high:g}."
            )

    def given(self) -> dict[str, float]:
        """The bounds that are set."""
        return {name: value for name, value in asdict(self).items() if value is not None}

    def __repr__(self) -> str:
        return _as_written(self)


class _Unset:
    """What can be asked of any mechanism, also of one that has no such field."""

    epsilon: float | None = None
    delta: float | None = None
    tau: float | None = None
    unit: str | None = None
    bounds: Bounds = Bounds()


@dataclass(frozen=True, kw_only=True, repr=False)
class Mechanism(_Unset):
    """The base of every mechanism. Each takes only the settings that it has use for.

    Attributes:
        name: What the card and the command line call it.

    Examples:
        >>> isinstance(ng.Reassign(epsilon=2), ng.Mechanism)
        True
    """

    name: ClassVar[str]

    def __post_init__(self) -> None:
        limits: dict[str, dict[str, float]] = {
            "epsilon": {"least": LEAST_EPSILON, "most": MOST_EPSILON},
            "delta": {"least": LEAST_DELTA if self.delta else 0, "below": 1},
            "tau": {"least": 1e-6, "most": 1e6},
            "beta": {},
        }
        for name, limit in limits.items():
            if (value := getattr(self, name, None)) is not None:
                require_number(name, value, **limit)
                object.__setattr__(self, name, float(value))
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name, None)) is not None:
                require_choice(name, value, choices)
        if not isinstance(self.bounds, Bounds):
            raise InputError(f"bounds is {self.bounds!r}. Give a netgame.Bounds.")

    def plan(self, facts: Facts) -> Plan:
        """The card, and the way to carry it out. `request.plan_release` adds what all cards say."""
        raise NotImplementedError

    @classmethod
    def candidates(cls, users: int, *_: Any, **choices: Any) -> Sequence["Mechanism"]:
        """The settings for a trade-off to try on a table of so many users, weakest first.

        The `choices` are the owner's `bounds`, `delta`, `transform` and `truth`.
        """
        return []

    @property
    def is_formal(self) -> bool:
        """Whether these settings ask for a guarantee."""
        return self.epsilon is not None and self.unit != "learned"

    def given(self) -> dict[str, Any]:
        """Every setting and bound that is set. A delta of 0 and no transform count as unset."""
        own = {name: value for name, value in vars(self).items() if name != "bounds"}
        return _that_are_set(own) | self.bounds.given()

    def expect(self, required: tuple[str, ...], optional: tuple[str, ...]) -> None:
        """Refuse missing or needless settings and bounds."""
        given, taken = self.given(), required + optional
        variant = [name for name in ("unit", "noise", "calibration", "tau") if name in taken]
        where = mechanism_option(self.name, **{n: given[n] for n in variant if n in given})
        for name in given:
            if name not in taken:
                raise NeedlessSettingError(name, where)
        if missing := [name for name in required if name not in given]:
            raise MissingSettingsError(missing, where, self.bounds)

    def __repr__(self) -> str:
        return _as_written(self)


class NeedlessSettingError(InputError):
    """A setting or bound that has no part in the chosen release."""

    def __init__(self, setting: str, where: str) -> None:
        self.option = _option_of(setting)
        super().__init__(f"{option(self.option)} does not apply to {where}. Leave it out.")


class MissingSettingsError(InputError):
    """Settings or bounds that the chosen release cannot do without."""

    def __init__(self, settings: list[str], where: str, bounds: Bounds) -> None:
        self.settings = settings
        caution = f" {PUBLIC_BOUNDS}" if _MEANINGS.keys() & settings else ""
        super().__init__(f"{where} needs {how_to_give(settings, bounds)}.{caution}")


def formal_card(mechanism: Mechanism, **fields: Any) -> Card:
    """A card that promises the mechanism's ε and δ. By default it has the mechanism's bounds."""
    promise = {"epsilon": mechanism.epsilon, "delta": mechanism.delta or 0.0}
    own: dict[str, Any] = promise | {"bounds": mechanism.bounds.given()} | fields
    return Card(mechanism=mechanism.name, formal=True, **own)


def require_small_delta(delta: float | None) -> None:
    """Refuse a δ for a new release that is too large to promise anything."""
    if delta is not None and delta > MOST_DELTA:
        raise InputError(
            f"{option_name('delta')} is {delta:g}, which lets the guarantee fail outright with "
            f"that chance for each person. Give at most {MOST_DELTA:g}, and well below 1 / the "
            "number of users, such as 1e-6."
        )


def require_times(has_times: bool, setting: str) -> None:
    """Refuse a setting about times for a table that has none."""
    if not has_times:
        raise InputError(
            f"{option_name(setting)} needs a column of times. Name it with {option('time')}."
        )


def settings_of(procedure: Procedure, given: Mapping[str, Any]) -> Mechanism:
    """A procedure's mechanism from a command's options. One that it does not take is an error."""
    kind, bounds = procedure.load(), bounds_of(given)
    limits = {_option_of(name) for name in bounds.given()}
    own = {name: one for name, one in _that_are_set(given).items() if name not in limits}
    taken = {one.name for one in fields(kind)}
    needless = [name for name in own if name not in taken]
    if "bounds" in taken:
        own["bounds"] = bounds
    else:
        needless += bounds.given()
    if needless:
        raise NeedlessSettingError(needless[0], mechanism_option(procedure.name))
    return kind(**own)


def bounds_of(given: Mapping[str, Any]) -> Bounds:
    """The bounds among a command's options."""
    return Bounds(**{one.name: given.get(_option_of(one.name)) for one in fields(Bounds)})


def flags_of(mechanism: Mechanism) -> dict[str, Any]:
    """These settings by the names of their flags."""
    given = {flag(name)[2:]: value for name, value in mechanism.given().items()}
    whole = {k: int(v) for k, v in given.items() if isinstance(v, float) and str(v).endswith(".0")}
    return {"mechanism": mechanism.name} | given | whole


def command_line(head: Sequence[object], mechanism: Mechanism, tail: Sequence[object]) -> str:
    """The `netgame release` command for these settings. `head` names the input."""
    words = ["netgame", "release", *head, *words_for(flags_of(mechanism)), *tail]
    return shlex.join(map(str, words))


def flag(name: str) -> str:
    """The command line's name for a setting or a bound."""
    return options.flag(_option_of(name))


def _option_of(name: str) -> str:
    return BOUND_OPTIONS.get(name, name)


def how_to_give(missing: list[str], bounds: Bounds) -> str:
    """How to give these settings. In Python all bounds go in one `Bounds`, with those it has."""
    words = [option(name) for name in missing if name not in _MEANINGS]
    if not (limits := [name for name in missing if name in _MEANINGS]):
        return ", ".join(words)
    as_flags = ", ".join(f"{flag(name)} ({_MEANINGS[name]})" for name in limits)
    keywords = dict.fromkeys(limits, "…") | bounds.given()
    call = ", ".join(f"{name}={value}" for name, value in keywords.items())
    meanings = "; ".join(f"{name} is {_MEANINGS[name]}" for name in limits)
    words.append(spelled(as_flags, f"bounds=Bounds({call}) ({meanings})"))
    return ", ".join(words)


def _that_are_set(settings: Mapping[str, Any]) -> dict[str, Any]:
    unset = [("delta", 0), ("transform", "none"), ("denoise", False)]
    return {
        name: one for name, one in settings.items() if one is not None and (name, one) not in unset
    }


def _as_written(settings: "Bounds | Mechanism") -> str:
    """The call that makes these settings, without those that are unset."""
    given = {name: one for name, one in vars(settings).items() if one is not None}
    words = (f"{name}={one!r}" for name, one in given.items() if repr(one) != "Bounds()")
    return f"{type(settings).__name__}({', '.join(words)})"
