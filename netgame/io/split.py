"""Reading a table of records that may be larger than memory, split by person.

The file is taken a piece at a time, by the readers that read a small one, so nothing is sniffed or
typed anew. DuckDB hashes each row's person, after the id is normalised, and the row goes to that
part on disk. Each part is then read as a small table would be.
"""

import logging
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from itertools import chain, repeat
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from netgame.data.parts import SplitRecords, part_bytes
from netgame.data.records import Records
from netgame.data.spill import Spill, require_spill_space
from netgame.feedback import Progress, held_notices, log, no_progress, quietly
from netgame.io.assemble import columns_in_use, extract_pairs
from netgame.io.cells import Columns, Hints, Piece, Table, joined
from netgame.io.columns import table_columns
from netgame.io.content import PathLike, require_room
from netgame.io.formats.storage import connect
from netgame.io.id_columns import as_arrow_text, normalised_ids
from netgame.io.load import as_read, open_table
from netgame.io.parsing import warn_of_twins
from netgame.io.tables import describe_columns, load_records

_LEAST_BYTES_PER_ROW = 32  # what a record takes once it is read, however short its cells are
_COPIES_ON_DISK = 3  # the cells, the records, and a mechanism's matrices
_COPIES_IN_MEMORY = 6  # of a part, while it is read and summed
# A number hashes alike whether its file holds it as a number or as text.
_HASH = "if(try_cast(id AS BIGINT) IS NULL, hash(id::VARCHAR), hash(try_cast(id AS BIGINT)))"


def load_split(
    path: PathLike,
    hints: Hints,
    progress: Progress = no_progress,
    check: Callable[[Records], None] | None = None,
) -> Records | SplitRecords:
    """The records of a file that is read strictly. Those that fit in one part stay in memory.

    Before the long work of a split, `check` gets one made-up record with the table's columns.
    """
    assert hints.strict, "each part would make its own guesses"
    hints = replace(hints, piece_bytes=part_bytes())
    table = open_table(path, hints)
    if isinstance(table, Table) and isinstance(columns := table_columns(table, hints), Columns):
        pieces = _gathered(table, columns_in_use(table, columns), hints.piece_bytes or 0)
        with held_notices() as notices:  # which a large table sums up instead
            first = next(pieces)
        if first.done < 1:
            if check:
                check(_stand_in(columns))
            with quietly(logging.ERROR):
                parts = _by_person(first, pieces, table, columns.chosen[0], hints, progress)
                split = _records_of(parts, table, columns, hints, progress)
            hints.tell_all_dropped()
            warn_of_twins(split.items, path)
            log.info(f"Split {path} by person into {len(split.parts):,} parts, on disk.")
            return as_read(split, path, describe_columns(table, columns), hints)
        for notice in notices:
            log.handle(notice)
        table = replace(table, load=first.cells.__getitem__)
    return load_records(path, hints, table)


def _stand_in(columns: Columns) -> Records:
    extra = {name: np.array([""], dtype=object) for name in columns.extra}
    times = None if columns.time is None else np.zeros(1)
    return replace(Records.from_columns(["user"], ["item"]), times=times, extra=extra)


def _gathered(table: Table, wanted: list[int], size: int) -> Iterator[Piece]:
    """The table's pieces, joined until each has `size` bytes. Only the last is `done`."""
    frames: list[pd.DataFrame] = []
    held, done = 0, 0.0
    for cells, now_done in table.in_pieces(wanted):
        if held >= size:
            yield Piece(joined(frames), min(done, 0.999))
            frames, held = [], 0
        frames.append(cells)
        held, done = held + _bytes_of(cells), now_done
    yield Piece(joined(frames), 1.0)


def _by_person(
    first: Piece,
    others: Iterator[Piece],
    table: Table,
    person: int,
    hints: Hints,
    progress: Progress,
) -> list[Callable[[], pd.DataFrame]]:
    """For each part, a call that gives its cells. The first piece shows how many parts to make."""
    size = _bytes_of(first.cells) / first.done
    require_spill_space(_COPIES_ON_DISK * size)
    count = math.ceil(size / part_bytes())
    spill: Spill[pd.DataFrame] = Spill()
    sizes = np.zeros(count)
    for cells, done in chain([first], others):
        part = _part_of(normalised_ids(cells[person], table, hints), count)
        order, lengths = np.argsort(part, kind="stable"), np.bincount(part, minlength=count)
        in_order = cells.take(order)
        for rows in np.split(np.arange(len(cells)), lengths.cumsum()[:-1]):
            spill.append(in_order.take(rows))  # a copy: a slice would be stored with all the rest
        sizes += lengths * (_bytes_of(cells) / max(len(cells), 1))
        require_room(f"the largest part of {table.path}", _COPIES_IN_MEMORY * sizes.max())
        progress("Splitting the table by person", round(1000 * done), 1000)

    def reader(part: int) -> Callable[[], pd.DataFrame]:
        return lambda: joined([spill[place] for place in range(part, len(spill), count)])

    return [reader(part) for part in range(count)]


def _records_of(
    parts: list[Callable[[], pd.DataFrame]],
    table: Table,
    columns: Columns,
    hints: Hints,
    progress: Progress,
) -> SplitRecords:
    """Read each part's cells, and number the items alike in all."""
    hints.used.setdefault("layout", "long")
    spill: Spill[Records] = Spill()
    items: dict[str, int] = {}
    counts, users = np.zeros(0, np.int64), 0
    for number, cells in enumerate(parts):
        hints.unused.clear()  # each part notes them
        records = extract_pairs(replace(table, load=cells().__getitem__), columns, hints)
        own = as_arrow_text(records.users.tolist())
        assert (_part_of(own, len(parts)) == number).all(), "a person could be in two parts"
        places = _numbered(records.items, items)[records.columns]
        spill.append(replace(records, columns=places, items=pd.Index([], dtype=object)))
        counts = np.pad(counts, (0, len(items) - len(counts)))
        counts += np.bincount(places, minlength=len(items))
        users += len(records.users)
        progress("Reading the parts", number + 1, len(parts))
    return SplitRecords(spill, pd.Index(list(items), dtype=object), counts, users)


def _numbered(ids: pd.Index, numbers: dict[str, int]) -> np.ndarray:
    """Each id's number. Those that are new are added to `numbers`."""
    found = np.fromiter(map(numbers.get, ids.tolist(), repeat(-1)), np.int32, len(ids))
    is_new = found < 0
    found[is_new] = len(numbers) + np.arange(is_new.sum())
    numbers.update(zip(ids[is_new].tolist(), found[is_new].tolist(), strict=True))
    return found


def _part_of(ids: pa.Array, count: int) -> np.ndarray:
    """Each id's part. Rows without one are nobody's, and are spread evenly."""
    (hashes,) = _database().from_arrow(pa.table({"id": ids})).select(_HASH).fetchnumpy().values()
    missing = np.flatnonzero(np.array(ids.is_null()))
    hashes[missing] = missing
    return np.asarray(hashes % count, np.min_scalar_type(count))


@cache
def _database() -> Any:
    return connect({"temp_directory": ""})


def _bytes_of(cells: pd.DataFrame) -> int:
    return max(int(cells.memory_usage(deep=True).sum()), _LEAST_BYTES_PER_ROW * len(cells))
