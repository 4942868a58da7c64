"""The front door of every release: plan, prepare, charge, draw."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from netgame.core.actions import Actions, as_actions
from netgame.core.errors import InputError
from netgame.core.graph import Graph, as_graph
from netgame.core.records import Records
from netgame.game.quadratic import QuadraticGame
from netgame.privacy import (
    direct_actions,
    direct_game,
    graph_mechanisms,
    indirect_actions,
    indirect_game,
    reassign,
)
from netgame.privacy.card import Card
from netgame.privacy.ledger import Ledger
from netgame.privacy.procedure import FROM_BEHAVIOUR, Draw, Facts, Plan, Released
from netgame.privacy.public_ids import actions_on, graph_on, public_list, records_on
from netgame.privacy.settings import Mechanism

Planner = Callable[[Mechanism, Facts], Plan]

# input → mechanism → (its planner, its units)
CATALOGUE: dict[str, dict[str, tuple[Planner, tuple[str, ...]]]] = {
    "game": {
        "direct": (direct_game.plan, direct_game.UNITS),
        "indirect": (indirect_game.plan, indirect_game.UNITS),
    },
    "actions": {
        "direct": (direct_actions.plan, direct_actions.UNITS),
        "indirect": (indirect_actions.plan, indirect_actions.UNITS),
        "reassign": (reassign.plan, reassign.UNITS),
    },
    "graph": {
        "edgerand": (graph_mechanisms.plan_edgerand, graph_mechanisms.UNITS),
        "lapgraph": (graph_mechanisms.plan_lapgraph, graph_mechanisms.UNITS),
    },
}

_SETTINGS = (
    "The settings on this card. The guarantee assumes that they were chosen without looking at "
    "the private data."
)
_IDS_FROM_INPUT = (
    "The id lists, which were taken from the input. Any guarantee holds only among inputs with "
    "these same lists, and an id that is there because of a single record or tie reveals it."
)


@dataclass(frozen=True, eq=False)
class Release:
    """Protected data, and the card to publish beside it."""

    data: Released  # `Actions`; a `Graph` from a graph; `Records` from `Reassign`
    card: Card


def plan_release(mechanism: Mechanism, facts: Facts) -> Plan:
    """The card and the noise scale, from public facts alone."""
    offered = CATALOGUE[facts.input]
    if mechanism.name not in offered:
        raise InputError(
            f"--mechanism {mechanism.name} does not apply to release {facts.input}. "
            f"Use one of: {', '.join(offered)}."
        )
    planner, units = offered[mechanism.name]
    if mechanism.unit is None and mechanism.tau is None and len(units) > 1:
        raise InputError(
            f"Say what to protect: give --unit {' or '.join(units)}. --dry-run compares them."
        )
    plan = planner(mechanism, facts)
    card = replace(plan.card, users=facts.users, items=facts.items)
    return replace(plan, card=card.admitting(_SETTINGS) if card.formal else card)


@dataclass(frozen=True, eq=False)
class Request:
    """An input beside its public id lists."""

    data: QuadraticGame | Actions | Records | Graph
    users: pd.Index
    items: pd.Index | None
    listed: bool  # whether every list was given, and none taken from the input
    ids_are_public: bool

    @classmethod
    def of(
        cls,
        data: Any,
        users: Iterable[Any] | None,
        items: Iterable[Any] | None,
        ids_are_public: bool,
    ) -> "Request":
        """The request for `data`. An id list that is not given is taken from the input."""
        if users is not None:
            data = _named(data)
        if isinstance(data, Graph):
            if items is not None:
                raise InputError("--items does not apply to a graph. Leave it out.")
            ids = public_list(users, data.users, "user")
            return cls(data, ids, None, users is not None, ids_are_public)
        if isinstance(data, QuadraticGame):
            data.require_plain("A game's release")
        table = data.benefits if isinstance(data, QuadraticGame) else data
        # A game's players and games are public, unless its table names only those with records.
        is_plain_game = table is not data and not table.is_sparse and not _is_derived(data)
        return cls(
            data,
            public_list(users, table.users, "user"),
            public_list(items, table.items, "item"),
            users is not None and items is not None,
            ids_are_public or is_plain_game,
        )

    @property
    def facts(self) -> Facts:
        """What a plan may know."""
        data, users = self.data, len(self.users)
        if self.items is None:
            return Facts(input="graph", users=users)
        facts = Facts(input="actions", users=users, items=len(self.items))
        if not isinstance(data, QuadraticGame):
            return facts
        beta = None if _is_derived(data) else data.beta
        return replace(facts, input="game", beta=beta, origin=data.origin, transform=data.transform)

    def plan(self, mechanism: Mechanism) -> Plan:
        """The plan, with what the id lists add to its card."""
        plan = plan_release(mechanism, self.facts)
        if self.listed:
            return replace(plan, card=replace(plan.card, ids="listed"))
        if plan.card.formal and not self.ids_are_public:
            flags = "--users FILE" if self.items is None else "--users FILE and --items FILE"
            raise InputError(
                "Ids are data too: one that appears only once reveals its record. Give public "
                f"lists with {flags}, or --ids-are-public if the input's own ids are public."
            )
        return replace(plan, card=replace(plan.card.admitting(_IDS_FROM_INPUT), ids="from input"))

    def prepare(self, plan: Plan) -> Draw:
        """Put the input on the public lists and hand it to the mechanism."""
        data = self.data
        if isinstance(data, Graph):
            return plan.prepare(graph_on(data, self.users))
        if isinstance(data, QuadraticGame):
            benefits = actions_on(data.benefits, self.users, self.items)
            graph = graph_on(data.graph, self.users)
            return plan.prepare(replace(data, graph=graph, benefits=benefits))
        if isinstance(data, Actions) and (data.transform != "none" or data.fill != 0):
            raise InputError(
                "The table is already transformed. Release the original, and set the mechanism's "
                "transform, so that the card records it."
            )
        if plan.card.mechanism == "reassign":
            records = data if isinstance(data, Records) else data.as_records()
            return plan.prepare(records_on(records, self.users, self.items))
        table = Actions.merged(data) if isinstance(data, Records) else data
        return plan.prepare(actions_on(table, self.users, self.items))


def release(
    data: Any,
    mechanism: Mechanism,
    *,
    users: Iterable[Any] | None = None,
    items: Iterable[Any] | None = None,
    ids_are_public: bool = False,
    ledger: Ledger | None = None,
) -> Release:
    """Protect a `QuadraticGame`'s equilibrium, a behaviour table or a graph. There is no seed.

    A formal release needs public id lists, `users` and `items`, or `ids_are_public`. A `ledger`
    is charged before any noise is drawn. Give `Reassign` the `Records` as they were logged: given
    a table, it protects the author of one merged cell, and not of the repeats behind it.
    """
    if not isinstance(mechanism, Mechanism):
        raise InputError(f"{mechanism!r} is no mechanism. Pass settings such as netgame.Direct(…).")
    if not isinstance(data, QuadraticGame | Records | Graph | Actions):
        wants_graph = mechanism.name in CATALOGUE["graph"] or hasattr(data, "is_directed")
        data = as_graph(data) if wants_graph else as_actions(data)
    request = Request.of(data, users, items, ids_are_public)
    plan = request.plan(mechanism)
    if ledger is not None:
        ledger.check(plan.card)
    draw = request.prepare(plan)
    if ledger is not None:
        ledger.charge(plan.card)
    return Release(draw(), plan.card)


def _named(data: Any) -> Any:
    """Row numbers become ids, so that the release is labelled by the public list in every case."""
    if isinstance(data, QuadraticGame):
        return replace(data, graph=_named(data.graph), benefits=_named(data.benefits))
    return replace(data, positional=False) if getattr(data, "positional", False) else data


def _is_derived(game: QuadraticGame) -> bool:
    return game.origin in FROM_BEHAVIOUR
