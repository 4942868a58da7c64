"""Reruns: a label stands for one input and one set of settings, and so for one release.

Drawing that release again would spend the budget again, so a rerun gets the first one's bytes.
Whether the input is the same is a private fact. It decides only whether a used label is refused,
and has no say in a release under a new one.
"""

import hashlib
import json
import logging
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from netgame.data.graph import Graph
from netgame.data.parts import SplitRecords
from netgame.data.records import Records
from netgame.data.table import Actions
from netgame.errors import InputError
from netgame.feedback import log, quietly
from netgame.io.given import given_graph
from netgame.io.locks import holding
from netgame.privacy.accounting import Entry, Origin
from netgame.privacy.ledger import Ledger
from netgame.privacy.mechanism import Mechanism, flag
from netgame.privacy.publish import Output, read_release, saved_copies
from netgame.privacy.registry import procedure_for
from netgame.privacy.request import Request
from netgame.privacy.result import Release

_PATIENCE_SECONDS = 3600
_ODD = np.uint64(0x9E3779B97F4A7C15)  # so that swapping two columns' values changes a row's hash


def origin_of(
    label: str, request: Request, mechanism: Mechanism, pseudonyms: bool, old_key: pd.Series | None
) -> Origin:
    """The settings of a run, and the fingerprint of all that it reads.

    The label is hashed with the input, so two labels' fingerprints never show that it was the same.
    """
    given, procedure = mechanism.given(), procedure_for(request.facts.input, mechanism.name)
    truth = given.pop("truth", None)
    if procedure.units.keys() == {mechanism.unit}:
        del given["unit"]  # naming the only one changes nothing
    # Defaults are left out, so that a setting which a later netgame adds changes no origin.
    settings = {"mechanism": mechanism.name} | {
        flag(name).removeprefix("--"): value
        for name, value in given.items()
        if value != getattr(type(mechanism), name, None)
    }
    switches = {"pseudonyms": pseudonyms, "ids-are-public": request.ids_are_public}
    switches |= {"users": request.has_users, "items": request.has_items}
    settings |= {name: "given" for name, is_given in switches.items() if is_given}
    names_users = request.ids_are_public and not procedure.sums_people
    parts = {
        "table": request.table,
        "ties": request.ties,
        "truth": None if truth is None else given_graph(truth),
        "users": request.users if request.has_users or names_users else None,
        "items": request.items if request.has_items or request.ids_are_public else None,
        "key": old_key,
    }
    sums: dict[str, Any] = {name: row_sum(one) for name, one in parts.items() if one is not None}
    if (facts := request.item_table) is not None:
        sums["item table"] = row_sum(facts.frame), *facts.frame.columns
        settings["item-group"] = facts.group or "not given"
    if (game := request.game) is not None:
        sums["game"] = float(game.beta), game.origin, game.transform
    fingerprint = hashlib.sha256(json.dumps([label, sums], sort_keys=True).encode()).hexdigest()
    return Origin({name: str(value) for name, value in settings.items()}, fingerprint)


def row_sum(
    data: Records | SplitRecords | Actions | Graph | pd.DataFrame | pd.Series | pd.Index,
) -> int:
    """The sum, modulo 2⁶⁴, of a hash of each row: each record, cell, tie or id.

    It does not depend on the rows' order, and the sums of an input's parts add up to the whole's.
    It guards against a slip, and not against forgery.
    """
    if isinstance(data, SplitRecords):
        return sum(row_sum(_with_own_items(part, data.items)) for part in data.parts) % 2**64
    hashes = np.zeros(1, np.uint64)
    for column in _hashed_columns(data):
        hashes = pd.util.hash_array(hashes * _ODD + column)
    return int(hashes.sum(dtype=np.uint64))


def _with_own_items(part: Records, items: pd.Index) -> Records:
    columns, used = pd.factorize(part.columns)
    return replace(part, columns=columns, items=items[used])


def _hashed_columns(data: Any) -> Iterator[np.ndarray]:
    if isinstance(data, Actions):
        data = data.as_records()
    if isinstance(data, Records):
        yield from (_hashed(data.users)[data.rows], _hashed(data.items)[data.columns])
        numbers = [data.values] if data.times is None else [data.values, data.times]
        yield from (_hashed(column.astype(float)) for column in numbers)
        yield from (_hashed(data.extra[name]) for name in sorted(data.extra))
    elif isinstance(data, Graph):
        cells, users = data.weights.tocoo(), _hashed(data.users)
        yield from (users[cells.row], users[cells.col], _hashed(cells.data.astype(float)))
    elif isinstance(data, pd.Index):
        yield _hashed(data)
    else:
        yield _hashed(data.index)
        yield from (_hashed(column) for _, column in pd.DataFrame(data).items())


def _hashed(column: Any) -> np.ndarray:
    return pd.util.hash_array(np.asarray(column), categorize=False)


def first_release(ledger: Ledger, earlier: list[Entry], output: Output | None) -> Release | None:
    """The release that a rerun repeats, put in any `output`. None if its bytes are lost."""
    place, card = next(saved_copies(ledger, earlier, output), (None, None))
    named = f"The release {earlier[-1].label!r}"
    if place is None or card is None:
        folders = [copy.folder for one in earlier if one.origin for copy in one.origin.copies]
        fate = f"is no longer, or not unchanged, in {', '.join(folders)} (from the ledger's folder)"
        log.warning(
            f"{named} {fate if folders else 'was never saved'}, so it cannot be given back. A new "
            "draw costs privacy again."
        )
        return None
    if output is not None:
        output.give_back(card.charge)
    with quietly(logging.ERROR):
        again = read_release(place.folder, key=place.key)
    log.info(f"{named} was made at {card.created}. These are its bytes, and nothing was charged.")
    if card.parameters.get("pseudonyms") and again.key is None:
        log.warning("The key to its pseudonyms is lost or changed, and cannot be made again.")
    return replace(again, is_rerun=True, _ledger=ledger)


def rerun_answer(ledger: Ledger, label: str, origin: Origin, output: Output) -> dict[str, Any]:
    """What a label changes in a dry run's `ledger_answer`: a refusal, a free rerun, or nothing."""
    try:
        state = ledger.read()
        earlier = state.earlier(label, origin)
    except InputError as error:
        return {"ledger_refusal": str(error), "ledger_remaining": None}
    if not any(saved_copies(ledger, earlier, output)):
        return {}
    return {"ledger_refusal": None, "ledger_remaining": state.remaining.to_floats(), "rerun": True}


@contextmanager
def one_at_a_time(ledger: Ledger, label: str) -> Iterator[None]:
    """Wait for any other run under this label, whose bytes this one can then give back.

    Where a folder cannot be locked, both runs may draw. Both are then charged.
    """
    ledger.read()  # a path that holds no ledger is refused, and gets no lock
    real = ledger.path.resolve()
    lock = real.with_name(f".{real.name}.{zlib.crc32(label.encode()):08x}.lock")
    if lock.exists():
        log.info(f"Waiting for any other run under the label {label!r}.")
    with suppress(OSError):
        lock.mkdir()
    with holding(lock, seconds=_PATIENCE_SECONDS):
        try:
            yield
        finally:
            with suppress(OSError):
                lock.rmdir()
