"""Making a release. Python and the command line both go through `make_release`."""

import logging
import os
import secrets
from collections.abc import Callable, Hashable, Iterable, Mapping
from contextlib import ExitStack, nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import pandas as pd

from netgame.data.arrays import is_path
from netgame.data.graph import Graph, GraphLike
from netgame.data.parts import SplitRecords, Workers
from netgame.data.records import Records
from netgame.data.table import Actions, TableLike
from netgame.device.workers import as_executor
from netgame.errors import InputError, NetgameError
from netgame.feedback import held_notices, log, quietly
from netgame.io.content import PathLike
from netgame.io.origins import released_origin
from netgame.notebook import notebook_progress
from netgame.options import option, spelled
from netgame.privacy.accounting import Origin, check_label, now
from netgame.privacy.accuracy import (
    tell_accuracy,
    tell_count_accuracy,
    tell_degree_accuracy,
    tell_statistics_accuracy,
)
from netgame.privacy.card import Card
from netgame.privacy.id_lists import ItemTable, given_list, graph_on, refuse_own_column
from netgame.privacy.ledger import Ledger, pay, strands_epsilon
from netgame.privacy.mechanism import Draw, Mechanism, require_small_delta
from netgame.privacy.mechanisms.counts_by_keys import CountsByKeys
from netgame.privacy.pseudonyms import (
    LINKED,
    extended_key,
    given_key,
    new_key,
    renamed,
    with_pseudonyms,
)
from netgame.privacy.publish import Output, uninterrupted
from netgame.privacy.reading import given_input, is_mostly_dropped, read_table_file, with_reading
from netgame.privacy.registry import mechanism_option, require_sums
from netgame.privacy.request import GameFiles, Request
from netgame.privacy.reruns import first_release, one_at_a_time, origin_of
from netgame.privacy.result import Release, sealed

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from distributed import Client

    from netgame.game.game import QuadraticGame

_FINGERPRINT = "Taking the input's fingerprint"


def release(
    data: "PathLike | TableLike | GraphLike | QuadraticGame",
    mechanism: Mechanism,
    *,
    users: Iterable[Hashable] | None = None,
    items: Iterable[Hashable] | None = None,
    item_table: "PathLike | TableLike | None" = None,
    item_group: str | None = None,
    ids_are_public: bool = False,
    ledger: Ledger | None = None,
    label: str | None = None,
    pseudonyms: bool = False,
    reuse_key: PathLike | pd.Series | None = None,
    reading: Mapping[str, object] | None = None,
    executor: "Executor | Client | None" = None,
) -> Release:
    """Protect a table, a graph, or a game's equilibrium. There is no seed.

    A formal release needs public id lists, or `ids_are_public`. Never take the lists from the data.
    `Synthetic` and `Totals` need no `users`, and without `items` choose them privately.

    Under a guarantee nothing is guessed from the records. A frame is read by its columns' names.
    Read a file with `strict=True`: what a reader has had to guess is refused.

    Args:
        data: A table, a graph or a `QuadraticGame`. Give `Reassign` a row for each record: in a
            merged table it protects the author of one cell, and not of the repeats in it.
            `Synthetic` and `Totals` also take a table's path, which may be larger than memory.
        mechanism: Settings such as `Synthetic(epsilon=3, delta=1e-6)`.
        users: The public user ids. Records and ties outside them are dropped.
        items: The public item ids, likewise.
        item_table: Public facts about a table's items, as a file or a frame with the id first. It
            takes the place of `items`.
        item_group: Its column of the items' groups; by default its only other one.
        ids_are_public: Take the missing lists from the input, and say so on the card.
        ledger: The budget, which is charged before the release is returned.
        label: Names the release in the ledger, and is never published. A rerun with the same
            label, input and settings gives back what `write_release` saved, at no cost. With
            another input or other settings it is refused.
        pseudonyms: Rename the users at random; the result's `key` says how.
        reuse_key: An earlier release's `key`, or its file, whose users keep their pseudonyms.
            Whoever holds both releases can then join each person's rows.
        reading: For a path: keywords of `read_records`, such as `{"columns": "user,venue"}`.
        executor: A Dask `Client`, or an executor of `concurrent.futures`, that sums the parts of a
            table for `Synthetic` or `Totals`. The noise is always drawn in this process.

    Returns:
        The protected data and its card. Each call but a rerun draws, and costs, anew: save it by
            `write_release`.

    Examples:
        >>> catalogue = ["folk", "jazz", "pop", "punk", "rock", "soul"]
        >>> ng.release(plays, ng.Totals(epsilon=1, delta=1e-6), items=catalogue).card
        Card(totals: epsilon 1, delta 1e-06, unit person)
    """
    terms = Terms(
        mechanism=mechanism,
        users=users,
        items=items,
        item_table=ItemTable.given(item_table, item_group, items),
        ids_are_public=ids_are_public,
        ledger=ledger,
        label=label,
        pseudonyms=pseudonyms,
        reuse_key=reuse_key,
        workers=Workers(as_executor(executor), lambda: nullcontext(notebook_progress)),
    )
    given: Any = data
    if is_path(given):
        terms = replace(terms, items=given_list(items, "item"))  # as they are gone through twice
        check = partial(refuse_early, terms=terms)
        given = read_table_file(given, mechanism, terms.item_table, reading or {}, check)
    elif reading is not None:
        raise InputError("reading applies only to a path. Leave it out.")
    return make_release(given, terms)


@dataclass(frozen=True, eq=False)
class Terms:
    """All that is asked of a release but its input. Most are the arguments of `release`."""

    mechanism: Mechanism
    users: Iterable[Hashable] | None = None
    items: Iterable[Hashable] | None = None
    item_table: ItemTable | None = None
    ids_are_public: bool = False
    ledger: Ledger | None = None
    label: str | None = None
    pseudonyms: bool = False
    reuse_key: PathLike | pd.Series | None = None
    workers: Workers = field(default_factory=Workers)
    output: Output | None = None
    # Called before a formal release that looks like a waste. It may raise to stop it.
    confirm: Callable[[], None] | None = None


def refuse_early(stand_in: Records, terms: Terms) -> None:
    """The refusals of `make_release` that need only the table's columns, and none of its records.

    Reading a large table takes minutes. All of these checks are made again afterwards.
    """
    ledger, label = terms.ledger, terms.label
    with quietly(logging.ERROR):
        request = _checked_request(stand_in, replace(terms, users=None))
        plan = request.plan(terms.mechanism)
        request.prepare(plan)
    require_small_delta(plan.card.delta)
    if terms.pseudonyms:
        with_pseudonyms(plan.card, is_reused=False)
    if ledger and label and any(entry.label == label for entry in ledger.read().charges):
        return  # a rerun needs neither budget nor an empty folder
    if terms.output is not None:
        terms.output.check(plan.card)
    if ledger is not None:
        ledger.check(plan.card)


def make_release(data: Any, terms: Terms) -> Release:
    """Check, prepare, draw, reserve room, charge and, given an `output`, write.

    All that can fail or take long comes before the charge, so that stopping costs no budget.
    Nothing that was drawn is returned, or reaches a disk, until after it.
    """
    request = _checked_request(data, terms)
    mechanism, ledger, label, output = terms.mechanism, terms.ledger, terms.label, terms.output
    if terms.workers.executor:
        require_sums(request.facts.input, mechanism.name)
    old_key = None if terms.reuse_key is None else given_key(terms.reuse_key)
    pseudonyms = terms.pseudonyms or old_key is not None
    # The ledger, if a rerun is to find the release by it, and whatever the working folder is then.
    keeper = Ledger(ledger.path.absolute()) if ledger and label else None
    if output is not None:
        inputs = (*output.inputs, ledger.path if ledger else None)
        output = replace(output, inputs=inputs, ledger=keeper)
    with ExitStack() as turn:
        origin, is_lost = None, False
        if keeper and label:
            turn.enter_context(one_at_a_time(keeper, label))
            with terms.workers.progress() as progress:
                progress(_FINGERPRINT, 0, 1)
                origin = origin_of(label, request, mechanism, pseudonyms, old_key)
                progress(_FINGERPRINT, 1, 1)
            earlier = keeper.read().earlier(label, origin)
            if earlier and (again := first_release(keeper, earlier, output)):
                return again
            is_lost = bool(earlier)
        if output is not None:
            output.check(request.plan(mechanism).card)
        prepared = _prepare(request, terms, is_lost)
        if pseudonyms:
            prepared = prepared.renaming(request.users, old_key)
        made = _paid(prepared, ledger, partial(_charge, terms, origin), output)
    _tell_owner(made, prepared, request)
    return replace(made, _ledger=keeper)


def _paid(
    prepared: "_Prepared",
    ledger: Ledger | None,
    charge: Callable[[Card], None],
    output: Output | None,
) -> Release:
    if output is None:
        made = sealed(prepared.drawn(ledger))
        charge(made.card)
        return made
    has_key = prepared.key is not None
    # `signals_held` outlives `opened`, so Ctrl-C cannot stop a paid release's move into place.
    with ExitStack() as signals_held, output.opened(prepared.card, has_key) as scratch:
        made = prepared.drawn(ledger)
        with output.reserved(made, scratch):
            if ledger is not None:
                signals_held.enter_context(uninterrupted())
            charge(made.card)
        return output.write(made, scratch)


def drawn_release(data: GraphLike, terms: Terms) -> tuple[Release, Callable[[], None]]:
    """`make_release` of a graph up to the draw, and the call that pays for it.

    It is for long work on the draw, such as training. Nothing may be shown before that call.
    """
    request = _checked_request(data, terms)
    prepared = _prepare(request, terms, is_paid_twice=False)
    made = prepared.drawn(terms.ledger)

    def charge() -> None:
        _charge(terms, None, made.card)
        _tell_owner(made, prepared, request)

    return made, charge


@dataclass(frozen=True)
class _Prepared:
    """A release that has passed every check, and has cost nothing yet."""

    card: Card
    draw: Draw
    game: "QuadraticGame | None"  # that is released, on the public lists
    key: pd.Series | None = None  # each user's pseudonym
    # What the draw has to say. It tells of the noise, so it too waits for the charge.
    notices: list[logging.LogRecord] = field(default_factory=list)

    def renaming(self, users: pd.Index, old_key: pd.Series | None) -> "_Prepared":
        """The same release under new pseudonyms, or under those of an earlier key."""
        card = with_pseudonyms(self.card, is_reused=old_key is not None)
        if old_key is None:
            return replace(self, card=card, key=new_key(users))
        key = extended_key(old_key, users)
        log.warning(f"Not protected: {LINKED}")
        return replace(self, card=card, key=key)

    def drawn(self, ledger: Ledger | None) -> Release:
        """A draw from the system's bits. A statement finds its charge by the card's token."""
        with held_notices() as notices:
            data = self.draw() if self.key is None else renamed(self.draw(), self.key)
        self.notices.extend(notices)
        origin = released_origin(self.card.input, self.card.unit)
        if origin and isinstance(data, Actions | Records):
            data = data.with_provenance(origin=origin)
        if ledger is None:
            return Release(data, self.card, self.key)
        card = replace(self.card, created=now(), charge=secrets.token_hex(8))
        return Release(data, card, self.key)


def _checked_request(data: Any, terms: Terms) -> Request:
    mechanism, ledger = terms.mechanism, terms.ledger
    check_label(terms.label, ledger is not None)
    if not isinstance(mechanism, Mechanism):
        raise InputError(f"{mechanism!r} is no mechanism. Pass settings such as netgame.Direct(…).")
    if isinstance(ledger, str | os.PathLike):
        raise InputError(f"The ledger is a path. Give netgame.Ledger({os.fspath(ledger)!r}).")
    refuse_own_column(data, users=terms.users, items=terms.items)
    if not isinstance(data, GameFiles | SplitRecords):
        data = given_input(data, mechanism, terms.item_table)
    return Request.of(data, terms.users, terms.items, terms.ids_are_public, terms.item_table)


def _prepare(request: Request, terms: Terms, is_paid_twice: bool) -> _Prepared:
    """Raise every refusal of the settings, the ledger and the data."""
    mechanism, ledger, confirm = terms.mechanism, terms.ledger, terms.confirm
    plan = request.plan(mechanism)
    card = with_reading(plan.card, mechanism, request.as_read)
    require_small_delta(card.delta)
    if plan.method:
        log.info(plan.method)
    if plan.drowned:
        log.warning(
            "The noise is larger than the signal, so expect this release to be useless. Raise "
            f"{option('epsilon')}, or compare the other mechanisms with "
            f"{spelled('--dry-run', 'netgame.preview_releases')}."
        )
        if (card.input, card.unit) == ("game", "user"):
            log.warning(
                "No release of real users' actions can hide a user. "
                f"{mechanism_option('synthetic', unit='person')} releases made-up players instead."
            )
    strands = ledger is not None and strands_epsilon(ledger, card)
    seems_right = request.lists_seem_right(card) and not strands
    if any(map(is_mostly_dropped, request.as_read.values())):
        advice = "--dry-run proposes flags for reading it", "Check the keywords for reading it"
        log.warning(f"Much of the input was dropped. {spelled(*advice)}.")
        seems_right = False
    if confirm is not None and card.formal and (plan.drowned or is_paid_twice or not seems_right):
        confirm()
    game = request.listed_game()
    draw = request.prepare(plan, terms.workers) if game is None else plan.prepare(game)
    return _Prepared(card, draw, game)


def _charge(terms: Terms, origin: Origin | None, card: Card) -> None:
    if (ledger := terms.ledger) is not None:
        state = pay(ledger, card, terms.label, origin)
        if card.formal:
            log.info(f"Charged {state.charges[-1].cost} to {ledger.path}; {state.remaining} left.")


def _tell_owner(made: Release, prepared: _Prepared, request: Request) -> None:
    """Say how much the release holds and, where that is known, how good it is. No file gets it."""
    game, ties = prepared.game, request.ties
    with suppress(KeyboardInterrupt):  # the figures can take long, and the release is paid for
        for notice in prepared.notices:
            log.handle(notice)
        _tell_size(made)
        if game is not None and isinstance(made.data, Actions):
            names = None if made.key is None else made.key[request.users]
            actions = made.data if names is None else made.data.select(users=names)
            tell_accuracy(actions, game, made.card)
        elif isinstance(made.data, Graph) and made.card.unit == "person" and ties:
            tell_degree_accuracy(made.data, ties[ties.users.isin(request.users)])
        elif isinstance(made.data, Graph) and made.card.mechanism == "blocks" and ties:
            tell_degree_accuracy(made.data, graph_on(ties, request.users), same_users=True)
        elif game is not None and isinstance(made.data, pd.DataFrame):
            tell_statistics_accuracy(made.data, game, made.card)
        elif isinstance(prepared.draw, CountsByKeys):
            try:
                tell_count_accuracy(made.data, *prepared.draw.tally.beside_truth(made.data))
            except NetgameError:  # whose words would say that nothing was charged
                log.warning("The release is made, but a worker failed to measure its accuracy.")


def _tell_size(made: Release) -> None:
    released, card = made.data, made.card
    if isinstance(released, Actions):
        count = released.values.size
        items = "1 item" if len(released.items) == 1 else f"{len(released.items):,} items"
        held = f"a table of {len(released.users):,} users × {items}"
    elif isinstance(released, Graph):
        count = released.tie_count
        held = f"{count:,} ties among {len(released.users):,} users"
    elif isinstance(released, pd.DataFrame) and card.input == "game":
        count, held = len(released), f"{', '.join(released['statistic'])}, with 95% intervals"
    elif isinstance(released, pd.DataFrame) and card.counted_by:
        sizes = (f"{key} ({released[key].nunique():,})" for key in card.counted_by)
        count, held = len(released), f"{len(released):,} counts, by {' and '.join(sizes)}"
    elif isinstance(released, pd.DataFrame):
        count = len(released)
        held = f"{count:,} rows of totals, for {_items(released['item'].nunique(), card)}"
    else:
        count, users = len(released), len(pd.unique(released.rows))
        items = _items(len(pd.unique(released.columns)), card)
        held = f"{count:,} records of {users:,} users, on {items}"
    if count:
        log.info(f"The release holds {held}.")
    else:
        log.warning(f"The release is empty. {_why_empty(card)}")


def _items(count: int, card: Card) -> str:
    return f"{count:,} of the {card.items:,} listed items" if card.items else f"{count:,} items"


def _why_empty(card: Card) -> str:
    if card.counted_by:
        return (
            "No period, or no value of a key, had enough people to be chosen privately. Given days "
            f"({option('first_day')}), public lists or a larger {option('epsilon')} would help."
        )
    if card.unit == "person" and card.ids == "chosen privately":
        return (
            "Items were chosen privately, and none had enough people to pass the noise threshold. "
            f"A public catalogue ({option('items')}), more people or a larger "
            f"{option('epsilon')} would help."
        )
    if card.formal:
        return (
            "Nothing in the input passed the noise threshold. Check the id lists, or raise "
            f"{option('epsilon')}."
        )
    return "These settings left no record. Loosen them, and check any id lists."
