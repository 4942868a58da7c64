"""Column ablation: how much still leaks with each column removed, and with times rounded."""

import gc
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from itertools import takewhile
from typing import Any

import numpy as np
import pandas as pd

from netgame.audit.attacks import Attacker
from netgame.audit.calibrated import Calibrated
from netgame.audit.core import is_costly
from netgame.audit.inputs import View
from netgame.audit.panel import jobs_for, needs_of, unmet
from netgame.data.records import Records
from netgame.data.table import Actions
from netgame.learn.baselines import Activity
from netgame.learn.combined import Ensemble, FeatureSum
from netgame.learn.estimator import Workspace
from netgame.learn.features import Features
from netgame.learn.registry import METHODS, having
from netgame.learn.timed import SameMonths

Touches = Callable[[Any], bool]  # whether a change can alter an estimator's scores

_TASK = "Changing one column at a time"
_COLLECTED_FROM = 1000  # users
_CONTENDING, _UNHARMED = 0.5, 0.98  # of the best precision


def column_ablation(
    attacker: Attacker,
    workspace: Workspace,
    tried: Mapping[str, Any],
    records: Records,
    repeats: str,
) -> list[dict[str, Any]]:
    """The best headline precision of the estimators `tried`: as it was, and after each change."""
    precisions, count = attacker.board.precisions, sum(1 for _ in _changes(records))
    rows: list[dict[str, Any]] = []
    unharmed = None  # the figures with coarse times, if those give away as much as exact ones
    for done, (column, change, changed, touches) in enumerate(_changes(records)):
        attacker.progress(_TASK, done, count)
        if changed is records:
            found = precisions
        elif unharmed and change.startswith("rounded"):  # an attacker can round them further
            found = unharmed
        else:
            found = _rerun(attacker, workspace, tried, changed, touches, repeats)
            if len(records.users) > _COLLECTED_FROM:
                gc.collect()  # a workspace and its features refer to each other, and are large
        if found:
            rows.append(_row(column, change, found))
            is_unharmed = rows[-1]["precision"] >= _UNHARMED * max(precisions.values())
            unharmed = found if is_unharmed and attacker.board.sampled is not None else None
    attacker.progress(_TASK, count, count)
    of_times = list(takewhile(lambda row: row["column"] == "time", rows))
    return [_row(None, "kept", precisions), *of_times[::-1], *rows[len(of_times) :]]


def _changes(records: Records) -> Iterator[tuple[str, str, Records, Touches]]:
    """(column, what is done to it, the records after that, which estimators it touches).

    The times come first, from the coarsest to the finest.
    """
    if records.times is not None:
        yield "time", "removed", replace(records, times=None), _reads_columns
        for unit in ("year", "month", "day"):
            rounded = records.rounded(unit)
            is_same = np.array_equal(np.asarray(rounded.times), records.times, equal_nan=True)
            yield "time", f"rounded to the {unit}", records if is_same else rounded, _reads_columns
    if np.ptp(records.values):
        yield "value", "removed", replace(records, values=np.ones(len(records))), _reads_values
    if records.extra:
        yield "item", "removed", _with_context_as_items(records), lambda _: True
    else:
        blank = replace(records, columns=0 * records.columns, items=records.items[:1])
        yield "item", "removed", blank, _reads_items
    for column in records.extra:
        others = {name: values for name, values in records.extra.items() if name != column}
        yield column, "removed", replace(records, extra=others), _reads_context


def _rerun(
    attacker: Attacker,
    before: Workspace,
    tried: Mapping[str, Any],
    records: Records,
    touches: Touches,
    repeats: str,
) -> dict[str, float]:
    """Each estimator's headline precision on changed records.

    Those that the change does not touch keep their figure. If the table stays the same, a fixed sum
    of features that was far behind is left to the calibrated attacker, which weighs those anew. On
    a large table only the best simple method and the best costly one are run again.
    """
    board, earlier, was = attacker.board, attacker.board.precisions, before.records
    if was is not None and was.columns is records.columns and was.values is records.values:
        workspace = attacker.workspace(before.actions, records)
        # These features read only the users, items and values, so they are not computed again.
        workspace.cached(Features.names, lambda: Features.of(before))
    else:
        workspace = attacker.workspace(Actions.merged(records, repeats), records)
    usable = tried.keys() - unmet(workspace, tried).keys()
    if workspace.shape[1] == 1:  # only times can set one pair apart from another
        usable = {name for name in usable if needs_of(tried[name]) or not touches(tried[name])}
    touched = sorted(name for name in usable if touches(tried[name]))
    untouched = jobs_for(before, {name: tried[name] for name in usable - set(touched)})
    if workspace.actions is before.actions and Calibrated.name in earlier.keys() & touched:
        least = _CONTENDING * max(earlier.values())
        sums = {name for name in touched if isinstance(tried[name], Ensemble | FeatureSum)}
        touched = [name for name in touched if name not in sums or earlier.get(name, 1) >= least]
    if board.sampled is not None:
        ranked = sorted(touched, key=lambda name: -earlier.get(name, 0))
        touched = sorted({is_costly(tried[name]): name for name in reversed(ranked)}.values())
    found = (
        {name: earlier[name] for name in untouched if name in earlier}
        | attacker.precisions(workspace, {name: tried[name] for name in touched}, board.everyone)
        | attacker.precisions_in_row_order(View(workspace.actions, None, records))
    )
    workspace.clear()
    return found


def _with_context_as_items(records: Records) -> Records:
    """The table as it would be audited without its items: the first further column stands in."""
    (_, cells), *others = records.extra.items()
    codes, values = pd.factorize(cells, sort=True, use_na_sentinel=False)
    items = pd.RangeIndex(len(values)).astype(str)
    return replace(records, columns=codes, items=items, extra=dict(others))


def _reads_columns(estimator: Any) -> bool:
    return bool(needs_of(estimator)) or _chooses(estimator)


def _reads_context(estimator: Any) -> bool:
    return "context" in needs_of(estimator) or isinstance(estimator, Calibrated)


def _reads_values(estimator: Any) -> bool:
    entry = METHODS.get(getattr(estimator, "name", ""))
    return entry is None or not entry.reads_records or _chooses(estimator)


def _chooses(estimator: Any) -> bool:
    """Whether it picks its model by the table's values and times."""
    return getattr(estimator, "name", "") in (*having("chooses"), Calibrated.name)


def _reads_items(estimator: Any) -> bool:
    """Without items, an attacker can still count each user's records, and see when they were."""
    return not isinstance(estimator, Activity | SameMonths)


def _row(column: str | None, change: str, found: Mapping[str, float]) -> dict[str, Any]:
    name = max(sorted(found), key=found.__getitem__)
    return {"column": column, "change": change, "precision": found[name], "by": name}
