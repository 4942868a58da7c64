"""Filling a template, and the filters with which templates write numbers and name methods.

A page is one file, with no script, that opens offline. A number that was not measured is a dash.
"""

from collections.abc import Callable
from functools import cache, wraps
from math import isfinite
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from netgame.learn.registry import METHODS
from netgame.version import VERSION


def render(template_name: str, **context: Any) -> str:
    """Fill a template from `templates/`. All values are escaped."""
    return _environment().get_template(template_name).render(version=VERSION, **context)


def describe_method(name: str) -> str:
    """A few words on one of netgame's estimators; nothing for a user's own."""
    name = name.partition(" [")[0]
    if name == "summed scores":
        return "One ranking of each release, added up"
    if name.startswith("noise-aware"):
        return "Tries to undo the protection first"
    if name.endswith((", reversed", ", substitutes")):
        return "For friends who act unalike"
    if name == "calibrated":
        return "Fitted to the ties among other users, as by one who has studied a like platform"
    if name == "released ties":
        return "The published ties, taken at face value"
    return METHODS[name].summary if name in METHODS else ""


def _or_dash(write: Callable[[float], str]) -> Callable[[float | None], str]:
    @wraps(write)
    def written(value: float | None) -> str:
        return write(value) if value is not None and isfinite(value) else "–"

    return written


@_or_dash
def count(value: float) -> str:
    """A count. An expected one below 2 keeps its fraction, so that it never reads as none."""
    return f"{value:,.0f}" if value >= 2 else _two_digits(value)


@_or_dash
def percent(share: float) -> str:
    """A share as a percentage. A small one keeps two digits, so that it never reads as zero."""
    return f"{share:,.1%}" if abs(share) >= 0.01 else f"{_two_digits(100 * share)}%"


@_or_dash
def score(value: float) -> str:
    """A metric between 0 and 1."""
    return f"{value:.3f}" if value == 0 or abs(value) >= 0.01 else _two_digits(value)


@_or_dash
def gain(share: float) -> str:
    """A profit or a loss, as a signed percentage."""
    return f"{share:+,.0%}".replace("-", "−")


@_or_dash
def dollars(amount: float) -> str:
    """An amount of money."""
    return f"${amount:,.2f}".removesuffix(".00") if amount >= 0.01 else f"${_two_digits(amount)}"


def _two_digits(value: float) -> str:
    return np.format_float_positional(value, precision=2, fractional=False, trim="-")


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("netgame.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    filters = count, percent, score, gain, dollars, describe_method
    environment.filters.update({write.__name__: write for write in filters})
    return environment
