"""The keys of `totals --by`: what each name means, and in which cell each record lies.

The cells are the product of some axes. An axis is a unit of time, all the keys about the items, or
all the keys that no public list covers. A record's place on it follows from that record alone.
"""

import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
from scipy import sparse

from netgame.data.ids import canonical_order, examples
from netgame.data.records import Records
from netgame.errors import InputError
from netgame.io.cells import cell_text, coded
from netgame.options import option, option_name

COUNT_COLUMNS = ("count", "count_low", "count_high")
CYCLES = {"hour": 24, "weekday": 7}
PERIODS = ("day", "week", "month", "year")
TIME_UNITS = (*CYCLES, *PERIODS)
CALENDAR = "1970-01-01", "2099-12-31"  # public, so that the first and last periods show nobody
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_HOUR, DAY = 3600, 86400
FIRST_WEEKDAY = 3  # 1970 began on a Thursday
_NUMPY_UNITS = {"day": "datetime64[D]", "month": "datetime64[M]", "year": "datetime64[Y]"}


def key_names(by: str | Iterable[str]) -> list[str]:
    """The keys in a list, or in a text with commas. Those that cannot go together are refused."""
    names = by.split(",") if isinstance(by, str) else by if isinstance(by, Iterable) else [by]
    keys, where = [str(name).strip() for name in names], option_name("by")
    if not keys or not all(key and "," not in key for key in keys) or len(set(keys)) < len(keys):
        raise InputError(f"{where} is {by!r}. Name each key once, with commas between them.")
    if taken := [key for key in keys if key in COUNT_COLUMNS]:
        raise InputError(
            f"{where} has the key {taken[0]!r}, and the release has a column of that name for its "
            "counts. Rename that column in your table."
        )
    timed = [key for key in keys if key in PERIODS or (key == "weekday" and "day" in keys)]
    if len(timed) > 1:
        raise InputError(
            f"{where} has both {timed[0]} and {timed[1]}, and most of their combinations cannot "
            "occur. Keep the finer one: its name tells the other."
        )
    return keys


def table_keys(keys: Iterable[str], item_table: pd.DataFrame | None) -> list[str]:
    """The keys that are columns of the records. Any other meaning of a name comes first."""
    others = ("item", *TIME_UNITS, *(() if item_table is None else item_table.columns))
    return [key for key in keys if key not in others]


@dataclass(frozen=True, eq=False)
class Axis:
    """Some keys, and the combinations of their values that get a cell."""

    levels: pd.DataFrame  # a column of text for each key

    def places(self, records: Records) -> np.ndarray:
        """Each record's position among the levels, or −1."""
        return self._places_of(_columns(records, list(self.levels)))

    def find(self, frame: pd.DataFrame) -> np.ndarray:
        """Likewise for the rows of a frame with these keys."""
        return self._places_of([frame[key].to_numpy() for key in self.levels])

    def _places_of(self, columns: list[np.ndarray]) -> np.ndarray:
        codes, found = combinations(columns)
        own, labels = combinations([self.levels[key].to_numpy() for key in self.levels])
        return np.asarray(labels[own].get_indexer(found)[codes])

    @classmethod
    def of(cls, keys: Sequence[str], labels: Iterable[str]) -> "Axis":
        """From the labels that `combinations` gives."""
        return cls(_in_order(pd.DataFrame(map(json.loads, labels), columns=keys, dtype=object)))


@dataclass(frozen=True, eq=False)
class ItemAxis(Axis):
    """Each item of the catalogue, or each combination of facts that one of them has."""

    of_item: np.ndarray  # each item's position among the levels

    def places(self, records: Records) -> np.ndarray:
        return np.asarray(self.of_item[records.columns])

    @classmethod
    def of_facts(cls, facts: pd.DataFrame) -> "ItemAxis":
        """From a row for each item."""
        levels = _in_order(facts.drop_duplicates())
        return cls(levels, Axis(levels).find(facts))


@dataclass(frozen=True, eq=False)
class TimeAxis(Axis):
    """The hours of the day, the days of the week, or a run of periods."""

    unit: str
    first: int  # the number of its first level, as `_numbered` counts

    def places(self, records: Records) -> np.ndarray:
        places = _numbered(np.asarray(records.times), self.unit) - self.first
        return np.where((places >= 0) & (places < len(self.levels)), places, -1)

    def find(self, frame: pd.DataFrame) -> np.ndarray:
        return np.asarray(pd.Index(self.levels[self.unit]).get_indexer(frame[self.unit]))

    @classmethod
    def between(cls, unit: str, days: tuple[str, str]) -> "TimeAxis":
        """A whole cycle, or the periods from the first of these days to the last."""
        if unit in CYCLES:
            numbers = np.arange(CYCLES[unit])
            names = numbers if unit == "hour" else np.array(_WEEKDAYS)
        else:
            first, last = _numbered(seconds_of(days), unit)
            numbers = np.arange(first, last + 1)
            starts = 7 * numbers - FIRST_WEEKDAY if unit == "week" else numbers
            names = starts.astype(_NUMPY_UNITS.get(unit, _NUMPY_UNITS["day"]))
        return cls(pd.DataFrame({unit: names.astype(str)}, dtype=object), unit, int(numbers[0]))


@dataclass(frozen=True, eq=False)
class Keys:
    """A release's keys, by where their values come from."""

    names: list[str]
    days: tuple[str, str] | None  # the first and the last whose records count, if they were given
    zone: str | None  # on whose clock times are counted; by default UTC
    item_table: pd.DataFrame | None
    has_catalogue: bool

    def __post_init__(self) -> None:
        facts = () if self.item_table is None else self.item_table.columns
        if twice := [key for key in self.names if key in facts and not table_keys([key], None)]:
            raise InputError(
                f"The key {twice[0]!r} has a meaning of its own, and is also a column of the item "
                "table. Rename that column."
            )

    @property
    def period(self) -> str | None:
        """The key that is a day, a week, a month or a year."""
        return next((key for key in self.names if key in PERIODS), None)

    @property
    def timed(self) -> list[str]:
        """The keys that are units of time."""
        return [key for key in self.names if key in TIME_UNITS]

    @property
    def unlisted(self) -> list[str]:
        """The keys whose values no public list gives, and that are chosen privately."""
        own = table_keys(self.names, self.item_table)
        return [
            key for key in self.names if key in own or (key == "item" and not self.has_catalogue)
        ]

    def public_axes(self, items: pd.Index) -> list[Axis]:
        """The axes that follow from public facts, of which the catalogue is `items`."""
        units = [key for key in self.timed if key in CYCLES or self.days]
        axes: list[Axis] = [TimeAxis.between(unit, self.days or CALENDAR) for unit in units]
        if listed := [key for key in self.names if key not in (*self.timed, *self.unlisted)]:
            facts = pd.DataFrame(index=items) if self.item_table is None else self.item_table
            facts = facts.assign(item=facts.index)[listed]
            if "item" in listed:
                axes.append(ItemAxis(facts.reset_index(drop=True), np.arange(len(facts))))
            else:
                axes.append(ItemAxis.of_facts(facts))
        return axes

    def require_columns(self, has_times: bool, extra: Sequence[str]) -> None:
        """Refuse a table that lacks a key's column."""
        if not has_times and self.timed:
            raise InputError(
                f"The key {self.timed[0]} needs a column of times. Name it with {option('time')}. "
                "A column of your own that is named like a unit of time must be renamed to be a "
                "key."
            )
        if missing := [key for key in self.unlisted if key not in ("item", *extra)]:
            raise InputError(
                f"The records have no column {examples(missing)}. Read it with "
                f"netgame.read_records(…, extra={missing}), or give it in {option('item_table')}."
            )

    def frame(self, axes: Sequence[Axis]) -> pd.DataFrame:
        """A row for each cell, with a column for each key."""
        shape = [len(axis.levels) for axis in axes]
        places = np.indices(shape).reshape(len(shape), -1)
        columns = {
            key: axis.levels[key].to_numpy()[place]
            for axis, place in zip(axes, places, strict=True)
            for key in axis.levels
        }
        return pd.DataFrame(columns, dtype=object)[self.names]

    def ordered(self, axes: Iterable[Axis]) -> list[Axis]:
        """The axes in the order of their first keys."""
        return sorted(axes, key=lambda axis: self.names.index(axis.levels.columns[0]))


def within(records: Records, days: tuple[str, str] | None, zone: str | None) -> Records:
    """The records with their times on any zone's clock, from the first day to the end of the last.

    A record's new time follows from its own alone, and no time is refused.
    """
    times = np.asarray(records.times)
    if zone is not None:
        start, last = seconds_of(CALENDAR)
        utc = np.nan_to_num(times).clip(start - DAY, last + 2 * DAY).astype(np.int64)
        local = pd.DatetimeIndex(utc.astype("datetime64[s]"), tz="UTC").tz_convert(ZoneInfo(zone))
        times = times + (seconds_of(local.tz_localize(None)) - utc)
        records = replace(records, times=times)
    if days is None:
        return records
    start, last = seconds_of(days)
    return records.take((start <= times) & (times < last + DAY))


def cells_of(places: Sequence[np.ndarray], axes: Sequence[Axis]) -> np.ndarray:
    """The number of the cell at these places on the axes, or −1 if one of them is."""
    cells = np.zeros(len(places[0]), np.int64)
    for place, axis in zip(places, axes, strict=True):
        cells = cells * len(axis.levels) + place
    return np.where(np.min(places, axis=0) < 0, -1, cells)


def by_cell(records: Records, axes: Sequence[Axis]) -> sparse.csr_array:
    """People × cells, with each person's number of records there."""
    cells = cells_of([axis.places(records) for axis in axes], axes)
    return counted(records.rows, cells, len(records.users), cell_count(axes)).astype(float)


def cell_count(axes: Iterable[Axis]) -> int:
    """How many cells these axes span."""
    return math.prod(len(axis.levels) for axis in axes)


def by_combination(records: Records, keys: list[str]) -> tuple[sparse.csr_array, pd.Index]:
    """People × the combinations of these keys that occur, and their labels in sorted order."""
    codes, labels = combinations(_columns(records, keys))
    return counted(records.rows, codes, len(records.users), len(labels)), labels


def combinations(columns: Sequence[np.ndarray]) -> tuple[np.ndarray, pd.Index]:
    """Each row's position among the distinct rows, and those as sorted JSON lists of text."""
    codes = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        own, texts = coded(pd.Series(column, dtype=object))
        codes = pd.factorize(codes * len(texts) + own % len(texts))[0]
    some_row = np.zeros(codes.max(initial=-1) + 1, np.int64)
    some_row[codes] = np.arange(len(codes))
    rows = zip(*(map(cell_text, column[some_row]) for column in columns), strict=True)
    ranks, labels = pd.factorize(np.array(list(map(json.dumps, rows)), object), sort=True)
    return ranks[codes], pd.Index(labels, dtype=object)


def _columns(records: Records, keys: list[str]) -> list[np.ndarray]:
    items = records.items.to_numpy()
    return [items[records.columns] if key == "item" else records.extra[key] for key in keys]


def counted(rows: np.ndarray, cells: np.ndarray, people: int, width: int) -> sparse.csr_array:
    """People × cells: how often each pair occurs. The cell −1 is left out."""
    inside = cells >= 0
    entries = np.ones(inside.sum(), np.int32), (rows[inside], cells[inside])
    return sparse.csr_array(entries, (people, width))


def _in_order(levels: pd.DataFrame) -> pd.DataFrame:
    """Sorted as ids are, by each key in turn."""
    for key in levels.columns[::-1]:
        levels = levels.iloc[canonical_order(pd.Index(levels[key], dtype=object))]
    return levels.reset_index(drop=True)


def seconds_of(moments: Any) -> np.ndarray:
    """Dates or times, as text or as NumPy's, in Unix seconds."""
    return np.asarray(moments, "datetime64[s]").astype(np.float64)


def _numbered(times: np.ndarray, unit: str) -> np.ndarray:
    """Each time's hour, weekday or period since 1970 began; −1 if it is not on the calendar."""
    start, last = seconds_of(CALENDAR)
    is_known = (start <= times) & (times < last + DAY)
    seconds = np.where(is_known, times, 0).astype(np.int64)
    days = seconds // DAY
    if unit == "hour":
        numbers = seconds // _HOUR % CYCLES[unit]
    elif unit == "weekday":
        numbers = (days + FIRST_WEEKDAY) % CYCLES[unit]
    elif unit == "week":
        numbers = (days + FIRST_WEEKDAY) // 7
    else:
        numbers = days.astype(_NUMPY_UNITS["day"]).astype(_NUMPY_UNITS[unit]).astype(np.int64)
    return np.where(is_known, numbers, -1)
