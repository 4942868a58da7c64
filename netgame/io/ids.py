"""Lists of ids, one a line."""

import re

import pandas as pd

from netgame.core.feedback import log
from netgame.core.labels import encode
from netgame.io.atomic import PathLike
from netgame.io.content import read_text
from netgame.io.dialect import COMMENT
from netgame.io.names import role
from netgame.io.spelling import as_written

_QUOTED = re.compile(r'"((?:[^"]|"")*)"')


def read_ids(path: PathLike, *, keep_order: bool = False) -> pd.Index:
    """The distinct ids in a file, sorted, or all of them in order with `keep_order`.

    Spaces and commas within a line belong to its id.
    """
    lines = [line.strip() for line in read_text(path).split("\n")]
    cells = [_unquoted(line) for line in lines if not COMMENT.match(line)]
    cells = [cell for cell in cells if cell.strip()]
    skipped = f", below the header {cells.pop(0)!r}" if cells and _is_header(cells[0]) else ""
    codes, ids = encode(as_written(cells), "listed")
    log.info(f"Read {path}: {len(ids):,} ids{skipped}.")
    return ids[codes] if keep_order else ids


def _unquoted(line: str) -> str:
    quoted = _QUOTED.fullmatch(line)
    return quoted[1].replace('""', '"') if quoted else line


def _is_header(cell: str) -> bool:
    name = re.sub(r"(?i)(?<=user)s$|(?<=item)s$|(?<=id)s$", "", cell)
    if role(name) == "item":  # "song" may well be an item's id, but not "song_id"
        return name.lower().endswith(("item", "id"))
    return role(name) in ("user", "label") or name.lower() in ("node", "node_id")
