"""JSON: JSON Lines, an array of records, an object of columns or of users, or NetworkX's graphs.

It is parsed by the json module, which can keep a number's spelling. pandas would round long ids,
and give a column one type for all its records.
"""

import json
import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pandas as pd

from netgame.data.ids import examples
from netgame.errors import InputError
from netgame.feedback import quietly
from netgame.io.cells import File, Hints, Piece, Table, empty_file, table_of
from netgame.io.column_names import header_strength
from netgame.io.content import require_room
from netgame.io.formats.networks import node_link_table
from netgame.io.stored import JSON_FIX, json_fault

_BYTES_PER_CHARACTER = 15
_OF_LINES = (".jsonl", ".ndjson")
_OF_USERS = "a JSON object of users"


class _Number(str):
    """A JSON number as it was spelled."""


def json_table(file: File, hints: Hints) -> Table:
    """The table in a JSON document or in JSON Lines."""
    hints.used["format"] = "JSON"
    decoder = json.JSONDecoder(
        parse_int=_Number,
        parse_float=_Number,
        parse_constant=_Number,
        object_pairs_hook=None if hints.strict else _unique_keys,
    )
    if file.is_large and (table := _large_lines(file, decoder, hints)):
        return table
    text, path = file.text(hints), file.path
    require_room(path, _BYTES_PER_CHARACTER * len(text))
    if file.suffix in _OF_LINES or not text.strip():
        return _lines(text, decoder, path, hints)
    try:
        document = decoder.decode(text)
    except (ValueError, RecursionError) as error:
        # One faulty record cannot spoil both of the first two lines.
        if any(_is_record(line, decoder) for line in text.lstrip().split("\n", 2)[:2]):
            return _lines(text, decoder, path, hints)
        raise InputError(f"{json_fault(path, error)}. {JSON_FIX}.") from None
    if isinstance(document, dict):
        return _object(document, path, hints)
    return _records(document if isinstance(document, list) else [], path, "a JSON array", hints)


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        twice = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise ValueError(f"the key {twice!r} appears twice in one object")
    return record


# Records, in an array or on lines.


def _is_record(line: str, decoder: json.JSONDecoder) -> bool:
    with suppress(ValueError, RecursionError):
        return isinstance(decoder.decode(line), dict | list)
    return False


def _large_lines(file: File, decoder: json.JSONDecoder, hints: Hints) -> Table | None:
    """JSON Lines, a piece at a time. None for what may be one document, which is read whole."""
    text = next(file.texts(hints), [""])[0]
    first, _, others = text.strip().partition("\n")
    if not (file.suffix in _OF_LINES or (others and _is_record(first, decoder))):
        return None
    with quietly(logging.ERROR):  # the pieces tell of these lines' faults
        table = _lines(text, decoder, file.path, replace(hints, dropped=Counter()))
    keys: list[Any] = table.names if table.keyed else list(range(table.width))

    def pieces(wanted: list[int]) -> Iterator[Piece]:
        above = 0
        for text, done in file.texts(hints):
            rows = _lines(text, decoder, file.path, hints, above, keys if above else None)
            yield Piece(rows.load(wanted), done)
            above += text.count("\n")

    return table.with_pieces(pieces)


def _lines(
    text: str,
    decoder: json.JSONDecoder,
    path: str,
    hints: Hints,
    above: int = 0,
    keys: list[Any] | None = None,
) -> Table:
    records, faults = {}, []
    for number, line in enumerate(text.split("\n"), above + 1):
        try:
            if line.strip():
                records[number] = decoder.decode(line)
        except (ValueError, RecursionError) as error:
            faults.append(json_fault(path, error, number))
    if faults:
        hints.fault(len(faults), faults[0], JSON_FIX)
    return _records(list(records.values()), path, "JSON Lines", hints, list(records), keys)


def _records(
    records: list[Any],
    path: str,
    form: str,
    hints: Hints,
    lines: list[int] | None = None,
    keys: list[Any] | None = None,
) -> Table:
    """Objects, or lists of cells. JSON has no header, so under `strict` the flags name the keys.

    A later piece of a large file is given the `keys` of the first.
    """
    unit, lines = "line" if lines else "record", lines or list(range(1, len(records) + 1))
    header = None
    if keys is None:
        header, keys = (
            _told_keys(path, hints) if hints.strict else _found_keys(records, path, hints)
        )
        if not isinstance(keys[0], str) and (header or hints.header):
            records, lines = records[1:], lines[1:]
    is_keyed = isinstance(keys[0], str)
    rows, faulty = {}, []
    for line, record in zip(lines, records, strict=True):
        if is_keyed and isinstance(record, dict):
            rows[line] = [record.get(key) for key in keys]
        elif not is_keyed and isinstance(record, list) and len(record) >= len(keys):
            rows[line] = record[: len(keys)]
        else:
            faulty.append(line)
    if faulty:
        hints.fault(
            len(faulty),
            f"{path}, {unit} {faulty[0]}: records must be all objects, or all lists of one length",
            'Write each like {"user": "ann", "item": "jazz", "value": 3}',
        )
    frame = pd.DataFrame([*rows.values()], columns=range(len(keys)), dtype=object)
    return table_of(path, form, header, frame, [*rows], unit=unit, keyed=is_keyed)


def _told_keys(path: str, hints: Hints) -> tuple[list[str] | None, list[Any]]:
    if hints.columns is None:
        raise InputError(
            f"{path} is JSON, which has no header, and under a guarantee nothing is guessed from "
            f"the records. Name the keys with {hints.option('columns')}, the person's first."
        )
    told = [*hints.column_names, *([] if hints.time in (None, "none") else [str(hints.time)])]
    told += map(str, hints.extra)
    if all(name.isdecimal() and len(name) < 4 for name in told):
        return None, list(range(max(2, *map(int, told))))
    return list(dict.fromkeys(told)), list(dict.fromkeys(told))


def _found_keys(records: list[Any], path: str, hints: Hints) -> tuple[list[str] | None, list[Any]]:
    if not records:
        raise empty_file(path)
    if hints.columns is None:
        hints.guessed.append("columns")
    header, keys = None, []
    if isinstance(first := records[0], dict):
        found = (key for record in records if isinstance(record, dict) for key in record)
        header = keys = list(dict.fromkeys(found))
    elif isinstance(first, list):
        names = list(map(str, first))
        header = names if header_strength(names) else None
        keys = list(range(max(len(record) for record in records if isinstance(record, list))))
        hints.used["header"] = header is not None
    if len(keys) < 2:
        raise InputError(f"{path}: its records have fewer than two fields. Give two ids in each.")
    return header, keys


# One object.


def _object(document: dict[str, Any], path: str, hints: Hints) -> Table:
    """One object: NetworkX's graph, a wrapper around records, columns by name, or users."""
    is_graph = "nodes" in document and document.keys() & {"edges", "links", "adjacency"}
    if is_graph and hints.for_graph and hints.layout is None and hints.columns is None:
        with suppress(KeyError, TypeError):  # or else these are users' names
            return node_link_table(document, path, hints)
    if hints.strict and hints.columns is None:
        if hints.layout is None:
            raise InputError(
                f"{path} is one JSON object, and under a guarantee nothing is guessed from the "
                f"records. Give {_as_ids(hints)} if its keys are users, or else name its columns "
                f"with {hints.option('columns')}."
            )
        if hints.layout in ("wide", "matrix"):
            return _rows_of_values(document, path, hints)
        return _by_user(document, path, hints)

    nested = [value for value in document.values() if isinstance(value, list | dict)]
    if not nested:
        return _records([document], path, "JSON Lines", hints)
    tables = [part for part in nested if isinstance(part, list) and part and type(part[0]) is dict]
    if len(tables) == 1:
        return _records(tables[0], path, "a JSON array", hints)
    is_all_nested = len(nested) == len(document)
    if set(document) - {"index"} == {"columns", "data"} and is_all_nested:  # pandas' "split"
        rows = [dict(zip(document["columns"], row, strict=False)) for row in document["data"]]
        return _records(rows, path, "a JSON array", hints)
    alike = is_all_nested and len({(type(part), len(part)) for part in nested}) == 1
    if hints.strict or (alike and _holds_columns(document, path, hints)):
        rows_by_key: dict[Any, dict[str, Any]] = {}
        for name, part in document.items():
            for key, cell in _entries(part):
                rows_by_key.setdefault(key, {})[name] = cell
        return _records(list(rows_by_key.values()), path, "JSON columns", hints)
    if hints.layout is None:
        hints.guessed.append("layout")
    if alike and _holds_values(nested, path, hints):
        return _rows_of_values(document, path, hints)
    return _by_user(document, path, hints)


def _holds_columns(document: dict[str, Any], path: str, hints: Hints) -> bool:
    """Whether the keys of these parts, all of one length, name columns and not users."""
    parts = list(document.values())
    keys = set(parts[0]) if isinstance(parts[0], dict) else set()
    # pandas saves columns as a few objects over the same many row numbers.
    is_numbered = len(keys) > 2 * len(parts) and all(map(str.isdecimal, keys))
    is_tall = is_numbered and all(set(part) == keys for part in parts)
    is_named = header_strength(list(document)) > (0.25 if is_tall else 0.5)
    is_named = is_named and not any(key[-1:].isdigit() for key in document)
    if is_named or hints.header or hints.columns is not None:
        return True
    if is_tall and not hints.layout:
        raise InputError(
            f"{path}: its keys ({examples(document)}) could be users, or columns as pandas saves "
            f"them. Give {_as_ids(hints)} for users, or {hints.option('columns')} to choose among "
            "columns."
        )
    return False


def _holds_values(parts: list[Any], path: str, hints: Hints) -> bool:
    """Whether users' lists of one length are their values, and not the ids of items or friends."""
    length = len(parts[0]) if isinstance(parts[0], list) else 0
    is_numeric = length and all(isinstance(v, _Number | bool) for part in parts for v in part)
    fits = not hints.for_graph or length == len(parts)
    if not (is_numeric and fits) or hints.wants_records or hints.layout == "lists":
        return False
    if hints.layout is None:
        as_values = hints.option("layout", "matrix" if hints.for_graph else "wide")
        raise InputError(
            f"{path}: every key has a list of {length:,} number(s), which could be ids or "
            f"values. Give {_as_ids(hints)} for ids, or {as_values} for values."
        )
    return True


def _rows_of_values(document: dict[str, Any], path: str, hints: Hints) -> Table:
    """{user: [number, …]}, as a wide table without a header or as an adjacency matrix."""
    rows = [[key, *(cell for _, cell in _entries(part))] for key, part in document.items()]
    header = ["", *document] if hints.for_graph else None
    columns = document if hints.for_graph else hints.item_list
    if columns is not None:  # then no row has a say in the width
        width = len(columns) + 1
        rows = [(row + [None] * width)[:width] for row in rows]
    return table_of(path, _OF_USERS, header, rows, [*document], unit="key", mark=".")


def _by_user(document: dict[str, Any], path: str, hints: Hints) -> Table:
    """{user: [item, …]} or {user: {item: value}}."""
    rows, faulty = [], []
    for user, part in document.items():
        if isinstance(part, dict):
            rows += [[user, item, value] for item, value in part.items()]
        elif isinstance(part, list):
            rows += [[user, item, 1] for item in part]
        elif part is not None:
            faulty.append(user)
    if faulty:
        hints.fault(
            len(faulty),
            f"{path}, key {faulty[0]!r}: expected a list or an object",
            'Write each user like "ann": ["jazz", "pop"], or like "ann": {"jazz": 3}',
        )
    idle = [user for user, part in document.items() if not part]
    header, keys = ["user", "item", "value"], [repr(row[0]) for row in rows]
    return table_of(path, _OF_USERS, header, rows, keys, unit="key", idle=idle, fixed=True)


def _entries(part: object) -> Iterable[tuple[str | int, Any]]:
    return part.items() if isinstance(part, dict) else enumerate(part if type(part) is list else ())


def _as_ids(hints: Hints) -> str:
    return hints.option("layout", "edges" if hints.for_graph else "long")
