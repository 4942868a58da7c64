"""Filling a template, and the filters with which templates write numbers and name methods.

A page is one file, with no script, that opens offline. A number that was not measured is a dash.
"""

import re
from collections.abc import Callable
from functools import cache, wraps
from math import isfinite
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from netgame.audit.singling_out import links_in_words
from netgame.learn.registry import METHODS
from netgame.privacy.card import correction_of
from netgame.privacy.registry import unit_in_words
from netgame.report.sentences import known_ties, target_outcome
from netgame.version import VERSION


def render(template_name: str, **context: Any) -> str:
    """Fill a template from `templates/`. All values are escaped."""
    return _environment().get_template(template_name).render(version=VERSION, **context)


def describe_method(name: str) -> str:
    """A few words on one of netgame's estimators; nothing for a user's own."""
    name = name.partition(" [")[0]
    if name == "summed scores":
        return "The sum of one ranking from each release"
    if name.startswith("noise-aware"):
        return "Tries to undo the protection first"
    if name.endswith((", reversed", ", substitutes")):
        return "For friends who act unalike"
    if name == "calibrated":
        return "Trained on the ties among other users"
    if name == "released ties":
        return "The published ties, taken at face value"
    name = name.partition(",")[0]  # a variant, such as "same-times, days"
    return METHODS[name].summary if name in METHODS else ""


def name_cells(page: str) -> Markup:
    """Give each table cell the name of its column, which a narrow screen shows beside it."""
    names: list[str] = []

    def named(row: re.Match[str]) -> str:
        if "<td" not in row[0]:
            heads = re.findall(r"<th\b[^>]*>(.*?)</th>", row[0].replace("<small>", ", "))
            names[:] = [Markup(head).striptags() for head in heads]
        columns = iter(names[1:])  # the first holds each row's own heading
        cell = Markup('<td data-column="{}"')
        return re.sub(r"<td\b", lambda _: cell.format(next(columns, "")), row[0])

    return Markup(re.sub(r"<tr\b.*?</tr>", named, str(page), flags=re.DOTALL))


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
    numbers = count, percent, score, gain, dollars
    words = (
        describe_method,
        unit_in_words,
        known_ties,
        links_in_words,
        target_outcome,
        correction_of,
    )
    environment.filters.update({write.__name__: write for write in (*numbers, *words, name_cells)})
    return environment
