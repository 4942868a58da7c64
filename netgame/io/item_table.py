"""`read_item_table`: public facts about the items, such as each venue's area or category."""

import unicodedata
from collections import Counter

import numpy as np
import pandas as pd

from netgame.data.ids import canonical_order
from netgame.data.table import TableLike
from netgame.errors import InputError
from netgame.io.cells import Hints, Matrix, Table, as_texts
from netgame.io.column_names import role
from netgame.io.content import PathLike
from netgame.io.formats.frames import Held, origin_of
from netgame.io.load import announce, open_table
from netgame.io.parsing import is_no_id, is_number, warn_of_twins

_FORM = "Give a header, and below it a row for each item: its id first, and then its facts"


def read_item_table(source: "PathLike | TableLike") -> pd.DataFrame:
    """The facts as text, indexed by the items' ids in canonical order. A missing fact is ""."""
    source = origin_of(source)
    hints = Hints() if isinstance(source, Held) else Hints(header=True)
    table = open_table(source, hints)
    if isinstance(table, Matrix):
        raise InputError(f"{source} is a matrix, and not a table of items. {_FORM}.")
    first, *others = _named_columns(table)
    cells = table.load([first, *others])
    ids = as_texts(cells[first])
    has_id = np.array([not is_no_id(text) for text in ids], dtype=bool)
    items = pd.Index(table.ids(ids[has_id]), dtype=object, name="item")
    if not len(items):
        raise table.unclear(f"{table.name(first)} holds no id", _FORM)
    if not items.is_unique:
        row = int(items.duplicated().argmax())
        raise InputError(
            f"{table.where(cells.index[has_id][row])}: item {items[row][:40]!r} already has a row. "
            "Give each item one row, with its id first. The table must be public, and so never a "
            "part of the private records."
        )
    facts = {
        table.names[column]: list(map(_fact, as_texts(cells[column])[has_id])) for column in others
    }
    for texts in (items, *facts.values()):
        warn_of_twins(pd.Index(texts, dtype=object).unique(), source)
    size = f"{len(items):,} items, with {', '.join(facts) or 'no facts'}"
    announce(source, f"{table.form}; ids in {table.name(first)}", size, hints)
    return pd.DataFrame(facts, items, dtype=object).iloc[canonical_order(items)]


def _named_columns(table: Table) -> list[int]:
    """The ids' column, and those of the facts. Row numbers that pandas or R saved are left out."""
    if table.header is None or is_number(table.header[0]):
        raise table.unclear("the columns have no names", _FORM)
    named = [column for column, name in enumerate(table.header) if name]
    first = named[0] if named and role(table.header[named[0]]) in ("item", "label") else 0
    others = [column for column in named if column > first]
    for name, count in Counter(table.header[column] for column in others).items():
        if count > 1:
            raise table.unclear(f"two columns are named {name[:40]!r}", "Rename one")
    return [first, *others]


def _fact(cell: str) -> str:
    """Spellings that look the same become one."""
    return "" if is_no_id(cell) else unicodedata.normalize("NFC", cell).replace("\xa0", " ").strip()
