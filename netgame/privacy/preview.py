"""Dry runs: what every mechanism would add, from public facts alone."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from netgame.data.graph import GraphLike
from netgame.data.table import TableLike
from netgame.errors import InputError, NetgameError
from netgame.io.content import PathLike
from netgame.privacy.accuracy import USEFUL_BELOW, TypicalGame
from netgame.privacy.card import Card
from netgame.privacy.id_lists import ItemTable
from netgame.privacy.ledger import Ledger
from netgame.privacy.mechanism import (
    BOUND_OPTIONS,
    Bounds,
    Facts,
    Mechanism,
    MissingSettingsError,
    NeedlessSettingError,
    Plan,
    bounds_of,
    require_small_delta,
    settings_of,
)
from netgame.privacy.reading import given_input
from netgame.privacy.registry import Procedure, offered
from netgame.privacy.request import Request, plan_release

if TYPE_CHECKING:
    from netgame.game.game import QuadraticGame


def preview_releases(
    data: "TableLike | GraphLike | QuadraticGame",
    *,
    epsilon: float,
    delta: float | None = None,
    bounds: Bounds | None = None,
    users: Iterable[Hashable] | None = None,
    items: Iterable[Hashable] | None = None,
    item_table: "PathLike | TableLike | None" = None,
    item_group: str | None = None,
    ledger: Ledger | None = None,
) -> pd.DataFrame:
    """Compare the mechanisms for an input, from its public facts. It spends and draws nothing.

    Args:
        data: A table, a `Graph` or NetworkX graph, or a `QuadraticGame`.
        epsilon: The privacy loss that you accept.
        delta: For the mechanisms with Gaussian noise.
        bounds: Public bounds. Each mechanism takes those that it has use for.
        users: The public user ids; by default the input's own.
        items: The public item ids, likewise.
        item_table: As in `release`.
        item_group: As in `release`.
        ledger: A budget, to see whether it could pay.

    Returns:
        A row for each mechanism and unit: whether it `applies`, or else the `reason` and any
            `missing` settings; its noise `scale`, whether the data is `drowned`, any
            `ledger_refusal`, and the `setting` that `release` takes.

    Examples:
        >>> options = ng.preview_releases(plays, epsilon=1, delta=1e-6)
        >>> options[options.applies].mechanism.tolist()
        ['reassign', 'synthetic', 'totals']
    """
    limits = {
        BOUND_OPTIONS.get(name, name): one for name, one in (bounds or Bounds()).given().items()
    }
    about_items = ItemTable.given(item_table, item_group, items)
    facts = Request.of(given_input(data, None), users, items, False, about_items).facts
    rows = [
        choice.to_record()
        | (ledger_answer(choice.plan.card, ledger) if choice.plan else {})
        | {"setting": choice.mechanism}
        for choice in preview({"epsilon": epsilon, "delta": delta, **limits}, facts)
    ]
    return pd.DataFrame(rows).sort_values("applies", ascending=False, kind="stable")


@dataclass(frozen=True)
class Choice:
    """One mechanism and unit, with its plan or the reason why it has none."""

    mechanism: Mechanism
    plan: Plan | None = None
    reason: str | None = None
    missing: Sequence[str] = ()  # the settings and bounds that would give it a plan

    def to_record(self) -> dict[str, Any]:
        """The choice as plain values."""
        record = {"mechanism": self.mechanism.name, "unit": self.mechanism.unit}
        if self.plan is None:
            return record | {"applies": False, "reason": self.reason, "missing": [*self.missing]}
        shown = ("formal", "epsilon", "delta", "noise", "sensitivity", "scale", "parameters")
        numbers = {key: getattr(self.plan.card, key) for key in (*shown, "protects")}
        outlook = {"data_range": self.plan.data_range, "drowned": bool(self.plan.drowned)}
        if self.plan.card.input == "game":
            outlook["expected_error"] = self.plan.expected_error
        return record | {"applies": True} | numbers | outlook


def preview(options: Mapping[str, Any], facts: Facts) -> list[Choice]:
    """Every mechanism and unit for this kind of input, each with the options that it takes."""
    require_small_delta(options.get("delta"))
    return [
        _choice(procedure, {**options, "unit": unit}, facts)
        for procedure in offered(facts.input).values()
        for unit in (procedure.units if procedure.units and options.get("tau") is None else [None])
    ]


def _choice(procedure: Procedure, options: dict[str, Any], facts: Facts) -> Choice:
    """Without a delta, the direct mechanism is offered with Laplace noise where it can be."""
    if procedure.name == "direct" and not options.get("noise") and not options.get("delta"):
        pure = _planned(procedure, options | {"noise": "laplace"}, facts)
        if pure.plan is not None:
            return pure
    return _planned(procedure, options, facts)


def _planned(procedure: Procedure, options: dict[str, Any], facts: Facts) -> Choice:
    """Options that the mechanism has no use for are dropped one by one, except for tau."""
    mechanism = None
    try:
        mechanism = settings_of(procedure, options)
        return Choice(mechanism, plan_release(mechanism, facts))
    except InputError as error:
        if isinstance(error, NeedlessSettingError):
            if error.option != "tau":
                return _planned(procedure, options | {error.option: None}, facts)
            mechanism = mechanism or procedure.load()()
        if mechanism is None:
            raise
        missing = error.settings if isinstance(error, MissingSettingsError) else ()
        return Choice(mechanism, None, str(error), missing)


def ledger_answer(card: Card, ledger: Ledger | None) -> dict[str, Any]:
    """Why the ledger would refuse this release, or what it would have left."""
    refusal = left = None
    try:
        if ledger is not None and card.formal:
            left = ledger.check(card).remaining.to_floats()
    except NetgameError as error:
        refusal = str(error)
    return {"ledger_refusal": refusal, "ledger_remaining": left}


def recommendation(ranked: list[dict[str, Any]], options: Mapping[str, Any]) -> dict[str, Any]:
    """The best of a game's options, which are ranked by their expected error.

    It is formal, protects the unit asked for (by default a tie), beats its baseline, and fits the
    ledger.
    """
    typical, unit = TypicalGame(bounds_of(options)), options["unit"] or "edge"
    wider = ("coordinate", "user", "database")  # each covers those before it
    covering = wider[wider.index(unit) :] if unit in wider else (unit, *wider)
    if unit == "person":  # which no list of real users protects, and whose error has no forecast
        covering = ()
    fit = (
        one
        for one in ranked
        if one.get("formal")
        and not one["ledger_refusal"]
        and one["unit"] in covering
        and one["expected_error"] is not None
        and one["expected_error"] < USEFUL_BELOW * typical.baseline(one["unit"])
    )
    best = next(fit, None)
    if best is None and unit in ("user", "person"):
        made_up = (one for one in ranked if one["unit"] == "person" and one["applies"])
        best = next((one for one in made_up if not one["ledger_refusal"]), None)
    chosen = best and {key: best[key] for key in ("mechanism", "unit", "command")}
    return {"recommended": chosen, "expected_floor": typical.baseline(None)}
