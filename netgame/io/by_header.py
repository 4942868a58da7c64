"""Which column holds what, by the flags and the header alone, as a guarantee needs.

A header is the same whoever is in the table, so a refusal here shows nothing of anyone.
"""

import re
from collections.abc import Sequence

from netgame.errors import InputError
from netgame.io.cells import Columns, Grid, Hints, Table
from netgame.io.column_names import (
    having,
    last_word,
    likeliest,
    names_no_values,
    names_other_times,
    names_times,
    role,
    squeezed,
    weight_columns,
    words,
)
from netgame.options import option, option_name, spelled

_NOT_GUESSED = "and under a guarantee that is not guessed"
_DOUBTFUL_PERSONS = ("subject", "profile", "client")  # or a school's, a setting, a browser
_NOMINATION = re.compile(
    r"(\w*(?:friend|nom(?:ination|inee)?|choice|alter|peer|neighbou?r)(?:id)?)\d+"
)
_MARKS = [["label"], ["sign"], ["polarity"], ["edge", "label"], ["edge", "sign"], ["is", "edge"]]
WIDEST_RECORDS = 6  # columns of numbers; a wider table is not suspected of holding records


def table_columns(table: Table, hints: Hints) -> Columns | Grid:
    """The columns of a table of behaviour."""
    header = table.header or []
    if hints.wants_records or table.own or table.fixed:
        return _long_columns(table, hints)
    if hints.layout:
        return _wide_columns(table, hints)
    if having(header, "item"):
        return _long_columns(table, hints)
    person = person_column(table)
    others = [name for column, name in enumerate(header) if column != person]
    is_numbered = all(name[-1:].isdigit() for name in others)
    is_one_value = len(others) == 1 and role(others[0]) in ("value", "score")
    is_many = len(others) > WIDEST_RECORDS and not any(map(names_no_values, others))
    if is_numbered or is_one_value or is_many or hints.usually_wide:
        return _wide_columns(table, hints)
    raise table.unclear(
        f"no column's name plainly means an item, {_NOT_GUESSED}",
        f"{_name_them()}; or {option('layout', 'wide')} if each row is a person's id and a value "
        "for each item",
    )


def graph_columns(table: Table, hints: Hints) -> Columns | Grid:
    """The columns of an edge list or of an adjacency matrix."""
    if _is_adjacency_matrix(table, hints):
        return Grid(0 if table.header and _is_corner(table.header[0]) else None)
    return told_edge_columns(table, hints) or _edge_columns(table, hints)


def person_column(table: Table) -> int:
    """The one column whose name plainly means a person."""
    header = table.header or []
    named = [c for c in having(header, "user") if squeezed(header[c]) not in _DOUBTFUL_PERSONS]
    stems = {re.sub("(id|name)$", "", squeezed(header[column])) for column in named}
    if len(stems) > 1:
        raise table.unclear(f"several columns could be the person, {_NOT_GUESSED}", _name_them())
    if not stems:
        raise table.unclear(
            f"no column's name plainly means a person, {_NOT_GUESSED}", _name_them()
        )
    return _only(table, named, "user")


# Tables.


def _long_columns(table: Table, hints: Hints) -> Columns:
    header, extra = table.header or [], told_extra(table, hints)
    marks: list[int] = []
    if (chosen := told_record_columns(table, hints)) is None:
        chosen = [person_column(table), _only(table, having(header, "item"), "item")]
        if not having(header, "value", "score"):
            marks = find_marks(table, chosen)
        if hints.values != "unused":
            chosen += _values(table, [*chosen, *extra.values(), *told_time(table, hints)])
    if hints.extra_are_keys and chosen[0] in extra.values():
        doubt = f"{table.name(chosen[0])} names the persons, whom a release must hide"
        raise table.unclear(doubt, f"Leave it out of {option_name('by')}")
    time = _time(table, chosen, hints)
    return Columns(chosen[:2] if hints.values == "unused" else chosen, time, extra, marks)


def _wide_columns(table: Table, hints: Hints) -> Grid:
    header = table.header or []
    times = told_time(table, hints) or [c for c, name in enumerate(header) if names_times(name)]
    if hints.layout == "matrix":
        return Grid(None, times)
    if having(header, "user"):
        ids, others = person_column(table), [*times, *having(header, "user", "label")]
    else:
        ids, others = int(0 in times and table.width > 2), times
    return Grid(ids, [column for column in others if column != ids])


def _only(table: Table, named: list[int], kind: str) -> int:
    found = likeliest(table.names, named, kind)
    if len(found) != 1:
        raise table.unclear(f"it is not clear which column holds the {kind}s", _name_them())
    return found[0]


def _values(table: Table, taken: list[int]) -> list[int]:
    named = having(table.names, "value", "score")
    unknown = [
        name
        for column, name in enumerate(table.names)
        if column not in taken and squeezed(name) and not role(name) and not names_no_values(name)
    ]
    if len(named) > 1 or (unknown and not named):
        doubt = "several columns" if named else f"column {unknown[0][:40]!r}"
        raise table.unclear(f"{doubt} could hold the values, {_NOT_GUESSED}", _name_them())
    return named


def _time(table: Table, taken: list[int], hints: Hints) -> int | None:
    told = told_time(table, hints, taken)
    if not hints.wants_times or hints.time == "none":
        return None
    found = told or [
        column
        for column, name in enumerate(table.names)
        if column not in taken and names_times(name) and not names_other_times(name)
    ]
    if len(found) > 1:
        raise table.unclear(
            "several columns could hold the times",
            f"Give {option('time', 'COLUMN')} or {option('time', 'none')}",
        )
    if hints.time_format and not found:
        raise no_time_column(table)
    return found[0] if found else None


def _name_them() -> str:
    return f"Give {option('columns', 'USER,ITEM[,VALUE]')}, with the person first"


def no_time_column(table: Table) -> InputError:
    """The error for a format of times without one column to read by it."""
    return InputError(
        f"{table.path}: {option_name('time_format')} has no one column to read. Give "
        f"{option('time')} too."
    )


# Graphs.


def _is_adjacency_matrix(table: Table, hints: Hints) -> bool:
    if hints.layout or hints.columns is not None or table.fixed or not table.header:
        return hints.layout == "matrix"
    corner, *names = table.header
    has_ends = 0 < len(having(names, "end")) < len(names) or nominations(table)
    is_many = len(names) > WIDEST_RECORDS or (len(names) > 2 and all(map(str.isdecimal, names)))
    return _is_corner(corner) and is_many and not has_ends


def _is_corner(name: str) -> bool:
    """Whether this could stand above the ids of a matrix's rows."""
    return not name or role(name) in ("user", "label")


def _edge_columns(table: Table, hints: Hints) -> Columns:
    header = table.header or []
    ends, weights = having(header, "user", "end"), weight_columns(header)
    others = [c for c, name in enumerate(header) if c not in weights and squeezed(name)]
    if len(ends) != 2 and len(others) == 2:
        ends = others
    marks = find_marks(table, ends)
    unknown = [c for c in others if c not in (*ends, *marks)]
    unknown = [c for c in unknown if not role(header[c]) and not names_no_values(header[c])]
    may_be_weights = unknown and not weights and hints.values != "unused"
    if len(ends) != 2 or len(weights) > 1 or may_be_weights:
        raise table.unclear(
            f"the names leave open which columns hold ids and weights, {_NOT_GUESSED}",
            edges_or_matrix(),
        )
    return Columns(ends + weights, marks=marks)


def edges_or_matrix() -> str:
    """The advice for a graph whose columns are not clear."""
    return (
        f"Give {option('graph_columns', 'USER,USER[,WEIGHT]')} if each row is an edge, or "
        f"{option('graph_layout', 'matrix')} for an adjacency matrix"
    )


# What the user, the format or a name settles, with or without a guarantee.


def told_columns(table: Table, hints: Hints) -> list[int]:
    """The two id columns, and perhaps the values, that the user named."""
    chosen = [_position(table, name, hints.option("columns")) for name in hints.column_names]
    if len(chosen) not in (2, 3) or len(set(chosen)) < len(chosen):
        raise InputError(
            f"{option_name(hints.setting('columns'))} is {hints.columns!r}. Give two different id "
            "columns and perhaps a third with values, such as 1,2,4."
        )
    return chosen


def told_record_columns(table: Table, hints: Hints) -> list[int] | None:
    """The columns of records that the user or the format settles, if either does."""
    if hints.columns is not None:
        return told_columns(table, hints)
    return list(range(table.width)) if table.fixed else None


def told_edge_columns(table: Table, hints: Hints) -> Columns | None:
    """The columns that the user, the format or a survey's header settle, if any does."""
    header, survey = table.header, nominations(table)
    if table.fixed:
        chosen = list(range(min(table.width, 3)))
        return Columns(chosen, marks=find_marks(table, chosen))
    if hints.columns is None:
        return survey
    told = [_position(table, name, hints.option("columns")) for name in hints.column_names]
    if told[3:] or (survey and told[2:] and told[2] in survey.further):
        return Columns(told[:2], further=told[2:])
    chosen = told_columns(table, hints)
    if header and chosen[2:] and role(header[chosen[2]]) == "score":
        raise table.unclear(
            "a score ranks pairs, and is never read as a weight",
            f"Leave it out of {option_name('graph_columns')} or, if it holds weights, rename it",
        )
    return Columns(chosen)


def told_extra(table: Table, hints: Hints) -> dict[str, int]:
    """The further columns that the user wants kept, by the names that they gave."""
    setting = spelled("--context", "extra=")
    if hints.extra_are_keys:
        setting = f"{option('by')} item, a unit of time, a column of {option('item_table')},"
    return {name: _position(table, name, setting) for name in map(str, hints.extra)}


def told_time(table: Table, hints: Hints, taken: Sequence[int] = ()) -> list[int]:
    """The column that the user named for times, if any. It must not be one of those `taken`."""
    if hints.time in (None, "none"):
        return []
    column = _position(table, str(hints.time), option("time"))
    if column in taken:
        doubt = f"{option_name('time')} names {table.name(column)}, which is in use"
        raise table.unclear(doubt, "Name another")
    return [column]


def nominations(table: Table) -> Columns | None:
    """The columns of a survey in which each respondent names friend1, friend2 and so on."""
    header = table.header or []
    found = [_NOMINATION.fullmatch(squeezed(name)) for name in header]
    named = [column for column, match in enumerate(found) if match]
    others = [c for c, name in enumerate(header) if c not in named and squeezed(name)]
    if len(named) < 2 or len({match[1] for match in found if match}) > 1 or not others:
        return None
    asked = [column for column in others if role(header[column]) in ("user", "label", "end")]
    asked = [column for column in asked if last_word(header[column]) == "id"] or asked
    if not asked and others[0] > named[0]:  # friend1 and friend2 may be the two ends of a tie
        return None
    return Columns([(asked or others)[0], named[0]], further=named[1:])


def find_marks(table: Table, taken: Sequence[int]) -> list[int]:
    """The columns, such as `label` or `sign`, that may say that a row is no record or no tie."""
    return [
        column
        for column, name in enumerate(table.header or ())
        if column not in taken and words(name) in _MARKS
    ]


def _position(table: Table, name: str, setting: str) -> int:
    """The column with this name, or at this place from 1."""
    is_key = table.keyed and name in (table.header or ())  # keys have no order
    if not is_key and name.isdecimal() and len(name) < 10 and 1 <= int(name) <= table.width:
        return int(name) - 1
    for spelling in (str, squeezed):
        names = [spelling(cell) for cell in table.header or ()]
        if name and names.count(spelling(name)) == 1:
            return names.index(spelling(name))
    offer = "a name from the header or " if table.header else ""
    fix = f"Give {setting} {offer}a position from 1 to {table.width}"
    raise table.unclear(f"there is no single column {name!r}", fix)
