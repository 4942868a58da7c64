"""How an id is spelled in a text file, so that it stays text and reads back unchanged.

An id that a spreadsheet would run, or that reading would alter, is written after an apostrophe,
with control characters, outer spaces and percent signs as %XX.
"""

import re
from collections.abc import Iterable
from decimal import Decimal
from urllib.parse import quote, unquote

from netgame.io.names import role
from netgame.io.numerals import has_fractions

COLUMN_ROLES = ("user", "item", "value")
_FLOAT = re.compile(r"[+-]?[0-9]+(?:[.,][0-9]*(?:[eE][+-]?[0-9]{1,3})?|[eE][+-][0-9]{1,3})")
_UNPRINTABLE = r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ufeff\ud800-\udfff]|\A\s|\s\Z"
_RISKY = re.compile(rf"\A(?:[=+@'#%]|-(?![0-9]+\Z)|\Z)|{_UNPRINTABLE}")
_ENCODED = re.compile(rf"%|{_UNPRINTABLE}")
_EXACT_BELOW = 2**53


def escape(text: str, reserved: tuple[str, ...] = ()) -> str:
    """An id as netgame writes it. It must not pass for a column name of a `reserved` role."""
    numeric = _FLOAT.fullmatch(text) or (not text.isdigit() and has_fractions([text]))
    if numeric or _RISKY.search(text) or (reserved and role(text) in reserved):
        return "'" + _ENCODED.sub(lambda found: quote(found[0], errors="surrogatepass"), text)
    return text


def unescape(cell: str) -> str:
    """The id in a cell. An apostrophe that `escape` would not have put there is part of it."""
    if not cell.startswith("'"):
        return cell
    try:
        text = unquote(cell[1:], errors="surrogatepass")
    except UnicodeDecodeError:
        return cell
    return text if escape(text, COLUMN_ROLES) == cell else cell


def as_written(cells: Iterable[str]) -> list[str]:
    """The ids in one column's cells. If all are whole-valued floats, they mean integers."""
    texts = [cell.strip() for cell in cells]
    if all(map(_FLOAT.fullmatch, texts)):
        numbers = [Decimal(text.replace(",", ".")) for text in texts]
        if all(abs(number) < _EXACT_BELOW and number == int(number) for number in numbers):
            return [str(int(number)) for number in numbers]
    return [unescape(text) for text in texts]
