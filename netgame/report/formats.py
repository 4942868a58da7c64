"""Numbers as a page shows them. One that was not measured is a dash."""

from collections.abc import Callable
from functools import wraps
from math import isfinite

import numpy as np


def _or_dash(write: Callable[[float], str]) -> Callable[[float | None], str]:
    @wraps(write)
    def written(value: float | None) -> str:
        return write(value) if value is not None and isfinite(value) else "–"

    return written


def _two_digits(value: float) -> str:
    return np.format_float_positional(value, precision=2, fractional=False, trim="-")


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


FORMATS = {write.__name__: write for write in (count, percent, score, gain, dollars)}
