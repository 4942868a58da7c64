"""An input beside its public id lists, and the plan that those lists allow.

Ids are data too: one that appears in a single record reveals that record. The rules for when a
release needs lists, and for what its card says of them, are all here.
"""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import pandas as pd
from scipy import sparse

from netgame.data.graph import RANKED_BY, Graph
from netgame.data.parts import SplitRecords, Workers
from netgame.data.provenance import FROM_BEHAVIOUR, Provenance
from netgame.data.records import Records
from netgame.data.table import Actions
from netgame.errors import InputError, require_choice
from netgame.feedback import log
from netgame.io.given import given_graph
from netgame.io.stored import read_json
from netgame.options import option, option_name, spelled
from netgame.privacy.accuracy import TypicalGame
from netgame.privacy.card import Card
from netgame.privacy.id_lists import (
    ItemTable,
    actions_on,
    copied_items,
    fingerprint,
    given_list,
    graph_on,
    mismatch,
    named_by,
    own_lists,
    public_list,
    records_on,
    require_plain_order,
)
from netgame.privacy.mechanism import MOST_DELTA, Draw, Facts, Mechanism, Plan
from netgame.privacy.mechanisms.keys import table_keys
from netgame.privacy.people import People
from netgame.privacy.registry import mechanism_option, procedure_for

if TYPE_CHECKING:  # the games' code loads SciPy's solvers, which a table's release does without
    from netgame.game.game import QuadraticGame

Table: TypeAlias = Actions | Records | SplitRecords

_SETTINGS = (
    "The settings on this card, and any id lists. The guarantee assumes that they were chosen "
    "without looking at the private data."
)
_IDS_FROM_INPUT = (
    "The id lists, which were taken from the input. Any guarantee holds only among inputs with "
    "these same lists, and an id that is there because of a single record or tie reveals it. "
    "Whether a person is in the input is not protected, whatever else this card says of persons."
)
_ITEMS_FROM_INPUT = (
    "The list of items, which was taken from the input. The guarantee holds only among inputs with "
    "this same list: an item that only one person has shows that they are there."
)
_ITEM_TABLE = (
    "The item table: which items there are, and the facts about each. It is taken to be public, "
    "and the guarantee assumes that none of it was worked out from the private records."
)
_BARE_MATRIX = (
    "The shape of a matrix without ids. Its rows and columns are matched by position, so the "
    "guarantee holds among matrices of one shape, with everyone in the same place: where a graph "
    "names the rows, among graphs that list the same users in the same order."
)


@dataclass(frozen=True, eq=False, kw_only=True)
class Request:
    """An input beside its public id lists."""

    data: "QuadraticGame | Table | Graph"
    as_read: Mapping[str, Table | Graph]  # its "table" and its "graph", as they came
    ties: Graph | None  # a graph, or a game's, before it is put on the lists
    users: pd.Index  # without a list, a `RangeIndex` stands for those of records in parts
    items: pd.Index | None
    has_users: bool  # whether a public list of them was given
    has_items: bool  # likewise
    own_lists: tuple[str, ...]  # "users" or "items", if given and yet the input's own
    listed: bool  # whether every list was given, and none taken from the input
    ids_are_public: bool
    is_bare: bool  # whether a matrix came without ids
    item_table: ItemTable | None = None

    @classmethod
    def of(
        cls,
        data: "QuadraticGame | GameFiles | Table | Graph",
        users: Iterable[Hashable] | None,
        items: Iterable[Hashable] | None,
        ids_are_public: bool,
        item_table: ItemTable | None = None,
    ) -> "Request":
        """The request for `data`. An id list that is not given is taken from the input."""
        if item_table is not None:
            if not isinstance(data, Table):
                raise InputError(
                    f"{option_name('item_table')} applies only to a table. Leave it out."
                )
            items = item_table.frame.index
        own = own_lists(data, users=users, items=items)
        has_users = users is not None and "users" not in own
        has_items = items is not None and "items" not in own
        game, table, ties = None, None, None
        as_read: Mapping[str, Table | Graph]
        if isinstance(data, Graph):
            ties, as_read = data, {"graph": data}
        elif isinstance(data, Table):
            table, as_read = data, {"table": data}
        else:
            game, ties = _game_and_ties(data, has_users=users is not None)
            table, as_read = game.benefits, {"table": data.benefits, "graph": data.graph}

        users, items = given_list(users, "user"), given_list(items, "item")
        if table is None and items is not None:
            raise InputError(f"{option_name('items')} does not apply to a graph. Leave it out.")
        listed = has_users and (has_items or table is None)
        parts = [part for part in (table, ties) if part is not None]
        is_bare = any(part.positional for part in parts)
        if table is not None:
            is_bare = is_bare or any(part.provenance.ids_by_position for part in parts)
        if game is not None:
            game.require_plain("A game's release")
            listed = listed and not game.benefits.provenance.ids_by_position
            ids_are_public = ids_are_public or _names_its_users(game)
            if ties and ties.positional and not game.benefits.positional and users is not None:
                require_plain_order(users, len(ties.users))

        named_table, named_ties = named_by(table, users, items), named_by(ties, users, None)
        named = named_ties if table is None else named_table
        if game is not None:
            graph = replace(game.graph, users=named.users, positional=named.positional)
            game = replace(game, graph=graph, benefits=named)
        if isinstance(named, SplitRecords) and users is None:
            users = pd.RangeIndex(named.user_count)
        else:
            users = public_list(users, named.users if users is None else users, "user")
        return cls(
            data=game or named,
            as_read=as_read,
            ties=named_ties,
            users=users,
            items=None if table is None else public_list(items, named.items, "item"),
            has_users=has_users,
            has_items=has_items,
            own_lists=own,
            listed=listed,
            ids_are_public=ids_are_public,
            is_bare=is_bare,
            item_table=item_table,
        )

    @property
    def game(self) -> "QuadraticGame | None":
        """The input, if it is a game."""
        return None if isinstance(self.data, Table | Graph) else self.data

    @property
    def table(self) -> Table | None:
        """The behaviour, or a game's benefits."""
        if isinstance(self.data, Table):
            return self.data
        return None if isinstance(self.data, Graph) else self.data.benefits

    @property
    def facts(self) -> Facts:
        """What a plan may know."""
        facts = replace(
            facts_of(self.users, self.items, self.item_table),
            has_user_list=self.has_users or self.ids_are_public,
            has_catalogue=self.has_items or self.ids_are_public,
        )
        if isinstance(self.data, Table | Graph):
            return replace(facts, origin=self.data.provenance.origin or "given")
        game = self.data
        beta = None if game.origin in FROM_BEHAVIOUR else game.beta
        return replace(facts, input="game", beta=beta, origin=game.origin, transform=game.transform)

    def plan(self, mechanism: Mechanism) -> Plan:
        """The plan, with what the id lists add to its card."""
        facts = self.facts
        is_empty = not len(self.users) or (self.items is not None and not len(self.items))
        if is_empty and "person" not in procedure_for(facts.input, mechanism.name).units:
            raise InputError("The input has no records, and so no ids. Give the public id lists.")
        plan = plan_release(self._with_named_truth(mechanism), facts)
        if plan.card.unit == "person" and self.game is not None:
            self._require_own_rows()
        if plan.card.formal and not self.ids_are_public:
            self._require_public_lists(plan.card)
        return replace(plan, card=self._with_ids(plan.card))

    def lists_seem_right(self, card: Card) -> bool:
        """Warn of what makes this release a waste. False if the id lists seem to be wrong.

        A refusal shows as much as a release. So lists are refused only for missing a part of the
        input that is the same in all neighbours; otherwise the owner is told, and must decide.
        """
        seems_right = True
        if caveat := delta_caveat(card, len(self.users)):
            log.warning(caveat)
        shared = {"author": self.table, "edge": self.table, "benefit": self.ties}
        for part in (self.table, self.ties):
            if part is not None and (found := mismatch(part, self.users, self.items)):
                if part is shared.get(str(card.unit)):
                    raise InputError(
                        f"{found} Nothing was charged. Correct the list or, if it is right, take "
                        "the other records out of the input first."
                    )
                log.warning(f"{found} The release will hold little but noise.")
                seems_right = False
        checks_items = card.formal and card.input == "actions" and not self.ids_are_public
        if checks_items and self.has_items and (found := copied_items(self.table, self.items)):
            log.warning(found)
            seems_right = False
        for key in self._passed_over(card.counted_by):
            log.warning(
                f"The table's own column {key!r} is not used: that key means the item, a unit of "
                "time or a column of the item table first. To count by your column, rename it."
            )
            seems_right = False
        return seems_right

    def _passed_over(self, keys: list[str]) -> list[str]:
        """The keys with another meaning than the table's column of the same name."""
        if not isinstance(self.data, Records | SplitRecords):
            return []
        reading = self.data.provenance.reading
        columns = (*self.data.extra, *(reading.unused if reading else ()))
        own = table_keys(keys, self.facts.item_table) if keys else []
        return [key for key in keys if key in columns and key not in own]

    def listed_game(self) -> "QuadraticGame | None":
        """The input on the public lists, if it is a game."""
        if (game := self.game) is None:
            return None
        benefits = actions_on(game.benefits, self.users, self.items).with_provenance(Provenance())
        graph = graph_on(self.ties or game.graph, self.users).with_provenance(Provenance())
        return replace(game, graph=graph, benefits=benefits)

    def prepare(self, plan: Plan, workers: Workers | None = None) -> Draw:
        """Put the input on the public lists and hand it to the mechanism."""
        if not isinstance(self.data, Table | Graph):
            return plan.prepare(self.listed_game())
        if isinstance(self.data, SplitRecords):
            users = self.users if self.has_users else None
            return plan.prepare(People.of_split(self.data, users, self.items, workers))
        data = self.data.with_provenance(Provenance())  # which is private, and must not be copied
        if isinstance(data, Graph):
            return plan.prepare(graph_on(data, self.users))
        if isinstance(data, Actions) and (data.transform != "none" or data.fill != 0):
            raise InputError(
                "The table is already transformed. Release the original, and set the mechanism's "
                "transform, so that the card records it."
            )
        procedure = procedure_for(plan.card.input, plan.card.mechanism)
        if procedure.takes == "records":
            records = data if isinstance(data, Records) else data.as_records()
            times = records.times if procedure.keeps_times else None
            extra = {name: records.extra[name] for name in plan.columns if name in records.extra}
            records = replace(records, times=times, extra=extra)
            listed = records_on(records, self.users, self.items)
            people = People.of(listed, workers=workers) if procedure.sums_people else None
            return plan.prepare(people or listed)
        table = Actions.merged(data) if isinstance(data, Records) else data
        return plan.prepare(actions_on(table, self.users, self.items))

    def _require_public_lists(self, card: Card) -> None:
        """Refuse a formal release whose ids would come from the private data."""
        if self.own_lists:
            name, is_public = self.own_lists[-1], option("ids_are_public", True)
            otherwise = f". Only if these ids are public anyway, say so with {is_public}"
            if card.unit == "person":
                otherwise = ", or leave it out: this mechanism needs no list"
            raise InputError(
                f"{option_name(name)} is the private data's own list of {name}, where one id that "
                "a single person brought in shows that they are there. Give a list that is public "
                f"whatever the data holds{otherwise}."
            )
        if card.unit == "person" or self.listed:
            return
        if self.table is not None and self.table.provenance.ids_from_ties:
            raise _benefits_need_ids()
        raise InputError(lists_needed(self.items is not None))

    def _require_own_rows(self) -> None:
        """Refuse, by its form alone, a game in which one person could move or remove others."""
        table, graph = self.as_read["table"], self.as_read["graph"]
        if table.positional != graph.positional:
            raise InputError(
                "Only one of the graph and the benefits has ids, so they would be matched by "
                "position, where one person can shift every row. Give both their ids."
            )
        if table.provenance.ids_from_ties and not self.ids_are_public:
            raise _benefits_need_ids()

    def _with_ids(self, card: Card) -> Card:
        """The card with where its ids came from, and what that leaves unprotected."""
        if card.unit == "person" and card.input == "graph":  # it holds no id of the input's
            return card.admitting(_BARE_MATRIX) if self.is_bare else card
        if card.unit == "person":
            unlisted = "chosen privately" if "item" in (card.counted_by or ["item"]) else None
            card = replace(card, ids="listed" if self.has_items else unlisted)
            if self.ids_are_public and not self.has_items:
                card = replace(card.admitting(_ITEMS_FROM_INPUT), ids="from input")
            return card.admitting(_BARE_MATRIX) if self.is_bare else card
        if self.is_bare and card.formal:
            card = card.admitting(_BARE_MATRIX)
        if self.listed:
            return replace(card, ids="listed")
        return replace(card.admitting(_IDS_FROM_INPUT), ids="from input")

    def _with_named_truth(self, mechanism: Any) -> Any:
        """Ties without ids take those that the rows of the table took."""
        if getattr(mechanism, "truth", None) is None or not isinstance(
            self.table, Actions | Records
        ):
            return mechanism
        truth, rows = given_graph(mechanism.truth), self.table.users
        is_numbered = rows.isin(truth.users).all()
        follows_rows = self.is_bare and len(rows) == len(truth.users)
        if truth.positional and not (is_numbered or follows_rows):
            raise InputError(
                f"{option_name('truth')} is a matrix without ids, and it is not clear which user "
                "each row is. Give it ids, or give the ties as an edge list."
            )
        return replace(mechanism, truth=truth if is_numbered else named_by(truth, rows, None))


def plan_release(mechanism: Mechanism, facts: Facts) -> Plan:
    """The card and the noise scale, from public facts alone."""
    procedure = procedure_for(facts.input, mechanism.name)
    units = procedure.units
    if mechanism.unit is None and mechanism.tau is None and len(units) > 1:
        raise InputError(
            f"Say what to protect: give {option('unit')}, one of {', '.join(units)}. "
            f"{spelled('--dry-run', 'netgame.preview_releases')} compares them."
        )
    wants_people = mechanism.unit in ("user", "person") and facts.input != "actions"
    if wants_people and mechanism.unit not in units:
        raise InputError(
            f"{mechanism_option(mechanism.name)} has no {option('unit', mechanism.unit)}. To "
            f"protect whole people, use {mechanism_option('synthetic', unit='person')}."
        )
    if mechanism.unit is not None:
        require_choice("unit", mechanism.unit, units)
    may_be_formal = procedure.has_guarantee and mechanism.tau is None
    if may_be_formal and mechanism.unit not in ("database", "learned"):
        _require_observed(facts, "person" in units)
    hides_presence = "person" in units  # then not even the sizes of the input are public
    if hides_presence:
        facts = replace(
            facts,
            users=facts.users if facts.has_user_list and facts.input == "actions" else 0,
            items=facts.items if facts.has_catalogue else None,
            id_lists=None,
        )
    plan = mechanism.plan(facts)
    card = replace(plan.card, users=None if hides_presence else facts.users, items=facts.items)
    if card.formal:
        card = replace(card, id_lists=facts.id_lists).admitting(_SETTINGS)
    if card.formal and facts.item_table is not None:
        card = card.admitting(_ITEM_TABLE)
    if procedure.keeps_times and card.formal and not hides_presence:
        card = card.admitting("The records' times, where there are any.")
    if caveat := delta_caveat(card):
        card = card.admitting(caveat)
    if plan.expected_error is not None and card.formal:
        baseline = TypicalGame(mechanism.bounds).baseline(card.unit)
        plan = replace(plan, drowned=plan.drowned or plan.expected_error >= baseline)
    return replace(plan, card=card)


def _require_observed(facts: Facts, protects_people: bool) -> None:
    """Refuse a guarantee for a part of an input that was worked out from behaviour."""
    is_true_graph = (facts.input, facts.origin) == ("graph", "fitted") and not protects_people
    if facts.origin not in FROM_BEHAVIOUR or is_true_graph:
        return
    advice = f"To protect people, {spelled('use `netgame release actions` on', 'release')} the "
    advice += "original table."
    if facts.input == "graph":
        marks = ", ".join(("learned", *RANKED_BY))
        advice += (
            " To protect ties, release the observed graph. If this is that graph, rename the "
            f"column by which netgame took it for its own output: one of {marks}."
        )
    if facts.input == "game":
        advice = (
            f"Only {mechanism_option('direct', unit='database')} covers all of it, and "
            f"{mechanism_option('indirect', unit='learned')} adds noise without a guarantee. "
            f"{advice} To protect only ties, release a game on the observed graph, with benefits "
            "and a beta that were not computed from that graph or from behaviour on it."
        )
    raise InputError(
        f"This {'table' if facts.input == 'actions' else facts.input} was {facts.origin} or "
        "otherwise worked out from many people's data, so one record can move much of it, and a "
        f"guarantee for a part of it would protect nobody. {advice}"
    )


def delta_caveat(card: Card, users: int | None = None) -> str | None:
    """A warning if a release that gives one of the users away could carry this card.

    Where their number is private, it is given as `users`, and the warning is for the owner alone.
    """
    if not card.delta or card.delta < min(MOST_DELTA, 1 / (users or card.users or 1)):
        return None
    return (
        f"A delta (δ) of {card.delta:g} is too large to mean much: it allows the guarantee to fail "
        "outright with that chance for each user. A sound delta is well below "
        f"{MOST_DELTA:g}, and below 1 / the number of users."
    )


def facts_of(users: pd.Index, items: pd.Index | None, item_table: ItemTable | None) -> Facts:
    """What the public lists say of a graph, which has no items, or of a table."""
    id_lists = None if isinstance(users, pd.RangeIndex) else fingerprint(users, items)
    facts = Facts(input="graph", users=len(users), id_lists=id_lists)
    if item_table is not None:
        facts = replace(facts, item_table=item_table.frame, item_group=item_table.group)
    return facts if items is None else replace(facts, input="actions", items=len(items))


@dataclass(frozen=True, eq=False)
class GameFiles:
    """A game's ties and benefits as they were read, and not yet matched to each other.

    Matching them could refuse the game, or shift its rows, because of one private tie. So that
    waits until it is known whether there is a public list of users.
    """

    graph: Graph
    benefits: Actions
    beta: float | None  # None for a folder's own
    source: Path  # the graph's file, or the game's folder
    benefits_file: Path | None  # None for a folder


def _game_and_ties(
    data: "QuadraticGame | GameFiles", has_users: bool
) -> "tuple[QuadraticGame, Graph]":
    """The game, and all its ties: also those of users who have no benefits."""
    from netgame.game.game import uncut

    table = data.benefits
    reading = table.provenance.reading
    if reading and reading.choices.get("layout") == "long" and not table.is_sparse:
        # Records that happen to fill the table still name only the users who have one.
        table = replace(table, values=table.to_scipy())
    if not isinstance(data, GameFiles):
        return data if table is data.benefits else replace(data, benefits=table), uncut(data.graph)
    graph, names_rows = data.graph, not (table.positional or table.is_sparse)
    if (table.positional or graph.positional) and (names_rows or not has_users):
        if graph.provenance.ids_from_ties and len(graph.users) != len(table.users):
            raise _benefits_need_ids()
        game = _stored_game(data, graph, table)  # which matches them by position
        return game, uncut(game.graph)
    # The game's graph is a placeholder. The real ties come beside it, until `listed_game`.
    no_ties = sparse.csr_array((len(table.users),) * 2)
    stand_in = Graph(no_ties, table.users, positional=table.positional)
    return _stored_game(
        data, stand_in.with_provenance(origin=graph.provenance.origin), table
    ), graph


def _stored_game(files: GameFiles, graph: Graph, benefits: Actions) -> "QuadraticGame":
    """A game keeps its folder's origin and rules, also when the files are named one by one."""
    from netgame.game.folder import folder_game
    from netgame.game.game import QuadraticGame

    if files.benefits_file is None or files.beta is None:
        game = folder_game(files.source, graph, benefits)
        return game if files.beta is None else replace(game, beta=files.beta)
    stored: dict[str, Any] = {}
    for record in map(_record_beside, (files.source, files.benefits_file)):
        stored |= {rule: True for rule in ("non_negative", "row_normalised") if record.get(rule)}
        if record.get("origin") in FROM_BEHAVIOUR:
            stored |= {"origin": record["origin"], "transform": record.get("transform", "none")}
    return QuadraticGame(graph, benefits, files.beta, **stored)


def _record_beside(file: Path) -> dict[str, Any]:
    """The record of the game in whose folder this file lies; empty for any other file."""
    from netgame.game.folder import GAME_FILES, RECORD

    record = file.resolve().with_name(RECORD)
    return read_json(record) if file.resolve().name in GAME_FILES and record.is_file() else {}


def _names_its_users(game: "QuadraticGame") -> bool:
    """A full table of given benefits has the same rows whatever they hold: its ids are public."""
    table = game.benefits
    return not (table.is_sparse or game.origin in FROM_BEHAVIOUR or table.provenance.ids_from_ties)


def lists_needed(has_items: bool) -> str:
    """Why a release with a guarantee needs public id lists, and how to give them."""
    lists = spelled("--users FILE", "users=")
    if has_items:
        lists += spelled(" and --items FILE", " and items=")
    return (
        "Ids are data too: one that appears only once reveals its record. Give public lists "
        f"with {lists}. Only if every id in the input is public anyway, whatever the records "
        f"hold, say so with {option('ids_are_public', True)}."
    )


def _benefits_need_ids() -> InputError:
    by_list = spelled(" (--users FILE names their rows in order)", "")
    return InputError(
        "The benefits have no ids, so their rows would follow the ids in the private list of ties, "
        f"where one tie can shift every row. Give the benefits ids{by_list}, or "
        f"{option('ids_are_public', True)} if it is public who has any tie."
    )
