"""The mechanisms by input and name, as plain data, so that `--help` loads no NumPy.

An entry holds what the command line, the readers and the audit need to know of a mechanism. All
that it does is in its class.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from netgame.errors import InputError
from netgame.options import Option, option, spelled


@dataclass(frozen=True)
class Procedure:
    """One mechanism on one kind of input."""

    input: str  # "game", "actions" or "graph"
    name: str
    location: str  # of its `Mechanism` class, as "module:Class"
    units: Mapping[str, str]  # each with what it protects; none without a guarantee
    counter: str  # the audit's answer: cells, mixing, authors, withheld, cuts, ties, presence, none
    options: tuple[Option, ...] = ()  # its flags, beyond the epsilon and the unit
    output: str = "table"  # or "records", "graph", "totals" or "statistics"

    @property
    def takes(self) -> str:
        """How a table comes to it: as "records", with repeats kept, or merged into a "table"."""
        return "records" if self.output in ("records", "totals") else "table"

    @property
    def keeps_times(self) -> bool:
        """Whether it is given the records' times."""
        return TIME_STEP in self.options

    @property
    def has_guarantee(self) -> bool:
        """Whether any of its units gives one."""
        return bool(self.units.keys() - _LEARNED)

    @property
    def sums_people(self) -> bool:
        """Whether it sees a table only as sums over people, and so takes one of any size."""
        return self.input == "actions" and "person" in self.units

    def load(self) -> Any:
        """The mechanism's class."""
        return resolve_name(self.location)

    def candidates(self, users: int, **choices: Any) -> list[Any]:
        """The settings for a trade-off to try, weakest first."""
        return list(self.load().candidates(users, **choices))

    def reads_times(self, time_step: str | None) -> bool:
        """Whether times are read. Otherwise nothing in their column can bear on the release."""
        return self.keeps_times and (self.output == "totals" or time_step is not None)


DELTA = Option("delta", float, "The delta of (epsilon, delta)-DP, for Gaussian noise.")
_SAMPLER = Option("sampler", ("grid", "opendp"), "The noise sampler; opendp is OpenDP's, and slow.")
_ON_NOISE = (
    Option("noise", ("gaussian", "laplace"), "The distribution of the noise."),
    Option(
        "calibration",
        ("exact", "classical"),
        "How Gaussian noise is scaled; classical is the paper's formula.",
    ),
    Option("tau", float, "Set the paper's noise level instead of epsilon, with no guarantee."),
    _SAMPLER,
)
_ON_GAMES = (
    Option("benefit_max", float, "Public bound on |benefit|."),
    Option("weight_max", float, "Public bound on a tie's weight."),
    Option("rho_max", float, "Public bound on |beta| × spectral radius."),
)
_DEGREE_MAX = Option("degree_max", float, "Public bound on a user's total weight.")
_BENEFIT_MIN = Option("benefit_min", float, "Public lower bound on a benefit.")
_VALUE_MIN = Option("value_min", float, "Public lower bound on a value.")
_VALUE_MAX = Option("value_max", float, "Public upper bound on a value.")
_ROW_NORM_MAX = Option(
    "row_norm_max", float, "Public bound on each row's L2 norm; longer rows are scaled down."
)
_MAX_RECORDS = Option(
    "max_records",
    int,
    "Also state the user-level epsilon for people with at most this many records.",
)
ON_VALUES = (_VALUE_MIN, _VALUE_MAX, _ROW_NORM_MAX, _MAX_RECORDS)
_DENOISE = Option("denoise", bool, "Shrink the noisy actions; it costs no privacy.")
_BETA = Option("beta", float, "Public peer effect of the game that is learned.")
_TRANSFORM = Option(
    "transform", ("none", "log", "log1p"), "Transform the values first; log is log(value + 0.001)."
)
TIME_STEP = Option(
    "time_step",
    ("hour", "day", "month", "year"),
    "Round released times to this. Only synthetic takes hour, and it does not take year.",
)
_DAYS = (
    Option(
        "first_day", str, "The first day to include, as 2024-01-01; by default chosen privately."
    ),
    Option("last_day", str, "The last day to include."),
)
_TIME_ZONE = Option(
    "time_zone", str, "Count on this zone's clock, as Europe/Paris. Times without a zone are UTC."
)
COUNTED = ("people", "records")
BY_KEYS = (
    Option(
        "by",
        str,
        "Keys to count by, with commas: item, a column of the table or of the item table, or hour, "
        "weekday, day, week, month or year.",
    ),
    Option("count", COUNTED, "What --by counts; by default people."),
    *_DAYS,
)
_TRIMS = (
    Option("keep_records", int, "Keep at most this many records of each user."),
    Option("min_item_users", int, "Drop the items that have fewer users than this."),
)

_EDGE, _COORDINATE = {"edge": "one tie"}, {"coordinate": "one tie or one benefit"}
_PERSON = {"person": "one whole person, and that they are in the table"}
_LEARNED = {"learned": "nobody; it is the paper's, with no guarantee"}
_IN = "netgame.privacy.mechanisms"

PROCEDURES = [
    Procedure(
        "game",
        "direct",
        f"{_IN}.dm:Direct",
        {"database": "everything (Theorem 3)", "benefit": "one benefit", **_EDGE, **_COORDINATE}
        | {"user": "one user's ties and benefits"},
        "cells",
        (DELTA, *_ON_NOISE, *_ON_GAMES, _DEGREE_MAX, _DENOISE),
    ),
    Procedure(
        "game",
        "indirect",
        f"{_IN}.idm:Indirect",
        {**_COORDINATE, "edge": "one tie, and no benefit", "benefit": "one benefit, and no tie"}
        | _LEARNED,
        "mixing",
        (*_ON_NOISE, *_ON_GAMES, _BENEFIT_MIN),
    ),
    Procedure(
        "game",
        "synthetic",
        f"{_IN}.synthetic:Synthetic",
        {"person": "one whole person: their ties, their benefits, and that they are there"},
        "none",
        (*_ON_GAMES, _BENEFIT_MIN),
    ),
    Procedure(
        "game",
        "statistics",
        f"{_IN}.statistics:Statistics",
        {"edge": "one tie, and no benefit"},
        "none",
        (*_ON_GAMES, _BENEFIT_MIN),
        output="statistics",
    ),
    Procedure(
        "actions",
        "direct",
        f"{_IN}.dm:Direct",
        {"entry": "whether a cell is filled, and its value", "user": "all of one user's records"},
        "cells",
        (DELTA, *_ON_NOISE, *ON_VALUES, _TRANSFORM),
    ),
    Procedure(
        "actions",
        "indirect",
        f"{_IN}.idm:Indirect",
        _LEARNED,
        "mixing",
        (*_ON_NOISE, *_ON_GAMES, _VALUE_MAX, _TRANSFORM, _BETA),
    ),
    Procedure(
        "actions",
        "reassign",
        f"{_IN}.rows:Reassign",
        {"author": "who made each record"},
        "authors",
        (_MAX_RECORDS,),
        output="records",
    ),
    Procedure(
        "actions",
        "synthetic",
        f"{_IN}.synthetic:Synthetic",
        _PERSON,
        "presence",
        (DELTA, _VALUE_MIN, _VALUE_MAX, TIME_STEP, *_DAYS, _TIME_ZONE),
        output="records",
    ),
    Procedure(
        "actions",
        "totals",
        f"{_IN}.totals:Totals",
        _PERSON,
        "presence",
        (DELTA, _VALUE_MIN, _VALUE_MAX, TIME_STEP, *BY_KEYS, _TIME_ZONE),
        output="totals",
    ),
    Procedure(
        "actions",
        "strangers",
        f"{_IN}.rows:Strangers",
        {},
        "withheld",
        (Option("truth", Path, "The true ties."), TIME_STEP),
        output="records",
    ),
    Procedure(
        "actions",
        "trim",
        f"{_IN}.rows:Trim",
        {},
        "cuts",
        (*_TRIMS, TIME_STEP),
        output="records",
    ),
    Procedure("graph", "edgerand", f"{_IN}.graphs:EdgeRand", _EDGE, "ties", output="graph"),
    Procedure(
        "graph", "lapgraph", f"{_IN}.graphs:LapGraph", _EDGE, "ties", (_SAMPLER,), output="graph"
    ),
    Procedure(
        "graph", "blocks", f"{_IN}.graphs:Blocks", _EDGE, "ties", (_SAMPLER,), output="graph"
    ),
    Procedure(
        "graph",
        "synthetic",
        f"{_IN}.synthetic:Synthetic",
        {"person": "one whole person: their ties, and that they are there"},
        "none",
        output="graph",
    ),
]


def unit_in_words(unit: str, input: str) -> str:
    """A unit of privacy, with the name that the literature gives its guarantee if there is one."""
    whole_person = "user-level DP" if input == "actions" else "node-DP"
    standard = {
        "person": whole_person,
        "user": f"bounded {whole_person}",  # one person's data is replaced, and not removed
        "edge": "edge-DP",
        "coordinate": "edge-DP, and likewise for one benefit",
        "entry": "record-level DP",
        "author": "label DP, with a record's author as its label",
    }
    return f'"{unit}" ({standard[unit]})' if unit in standard else f'"{unit}"'


def offered(input: str) -> dict[str, Procedure]:
    """The procedures for one kind of input, by name."""
    return {one.name: one for one in PROCEDURES if one.input == input}


def procedure_for(input: str, name: str) -> Procedure:
    """The procedure of this name."""
    if name not in offered(input):
        what = spelled(f"release {input}", "a table" if input == "actions" else f"a {input}")
        others = (spelled(one, mechanism_option(one)) for one in offered(input))
        raise InputError(
            f"{mechanism_option(name)} does not apply to {what}. Use one of: {', '.join(others)}."
        )
    return offered(input)[name]


def require_sums(input: str, name: str) -> None:
    """Refuse a cluster for a mechanism that has no parts to send there."""
    if not procedure_for(input, name).sums_people:
        raise InputError(
            f"{spelled('--dask', 'executor')} applies only to a table's "
            f"{mechanism_option('totals')} and {mechanism_option('synthetic')}. Leave it out."
        )


def is_auditable(input: str, name: str) -> bool:
    """Whether an audit can attack such a release. One of an unknown mechanism is tried."""
    return name not in offered(input) or offered(input)[name].counter != "none"


def require_auditable(input: str, name: str) -> None:
    """Refuse to audit a release that nothing can be matched against."""
    if not is_auditable(input, name):
        raise InputError(
            f"No audit covers a {input}'s {name} release: it names no real user, so there are no "
            "ties to guess, and its guarantee is the evidence. Write its statement and its note "
            f"without one, by {spelled('netgame statement RELEASE', 'write_statement(release)')}."
        )


def mechanism_option(name: str, **settings: object) -> str:
    """A mechanism as advice: `--mechanism direct --unit user`, or `Direct(unit="user")`."""
    classes = {one.name: one.location.partition(":")[2] for one in PROCEDURES}
    words = [option(setting, value) for setting, value in settings.items()]
    return spelled(
        " ".join([f"--mechanism {name}", *words]), f"{classes.get(name, name)}({', '.join(words)})"
    )
