"""Releases of real users' records: Reassign, Strangers and Trim. Only the first has a guarantee."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from netgame.data.graph import GraphLike
from netgame.data.records import TIME_STEPS, Records
from netgame.errors import InputError, require_choice, require_count
from netgame.io.given import given_graph
from netgame.options import option
from netgame.privacy.calibration import replacement_probability
from netgame.privacy.card import Card
from netgame.privacy.mechanism import (
    Bounds,
    Draw,
    Facts,
    Mechanism,
    Plan,
    formal_card,
    require_times,
)
from netgame.privacy.registry import mechanism_option
from netgame.privacy.sampler import (
    Entropy,
    bernoulli,
    random_words,
    system_entropy,
    uniform_integers,
)

_DROWNED_BELOW = 0.02  # share of records that stay with their author
_KEPT_SHARES = (0.9, 0.7, 0.5, 0.35, 0.2, 0.1, 0.05, 0.02)  # that a trade-off tries
_CUTS = ("keep_records", "min_item_users")


@dataclass(frozen=True, kw_only=True, repr=False)
class Reassign(Mechanism):
    """Each record keeps its item and value, and may be credited to another user.

    It protects who made one record, and keeps little for a recommender. Start with `Synthetic`.

    Args:
        epsilon: The privacy loss for one record's author.
        bounds: May hold `max_records`.
        unit: "author", which is its only one.

    Examples:
        >>> ng.release(plays, ng.Reassign(epsilon=2), ids_are_public=True).card
        Card(reassign: epsilon 2, delta 0, unit author)
    """

    name = "reassign"
    epsilon: float | None = None
    unit: str | None = None
    bounds: Bounds = field(default_factory=Bounds)

    def plan(self, facts: Facts) -> Plan:
        """Randomised response: a record keeps its author with probability e^ε / (e^ε + N − 1)."""
        self.expect(("epsilon",), ("unit", "max_records"))
        if facts.users < 2:
            raise InputError("Reassigning records takes at least two users. Check the id list.")
        epsilon = self.given()["epsilon"]
        redraw = replacement_probability(epsilon, facts.users)  # which may pick the author again
        moved = redraw * (facts.users - 1) / facts.users
        together = "Who made several records: m of them together are protected at m times epsilon."
        if (limit := self.bounds.max_records) is not None:
            together += f" For {limit:,} records that is {limit * epsilon:.12g}."
        card = formal_card(
            self,
            input="actions",
            unit="author",
            protects="Which of the listed users made any one record.",
            not_protected=(
                "That a record exists: every item and value is released exactly, so a value that "
                "only one person could have given still names them.",
                "Repeats that were merged before the release, as in a table with a row per user: "
                "the guarantee then covers a merged cell, and not each record behind it.",
                "That a person took part: taking their records away changes the number of records.",
                together,
                "Ties as such: the records that stay with their authors can still give them away. "
                "netgame audit measures how far.",
            ),
            scale=moved,
            noise="randomised response",
            parameters={"keep_probability": 1 - moved},
        )

        def prepare(records: Records) -> Draw:
            ordered = replace(records, values=records.values + 0.0).canonical()  # −0.0 becomes 0.0

            def draw(entropy: Entropy = system_entropy) -> Records:
                rows, chosen = ordered.rows.copy(), bernoulli(redraw, len(ordered), entropy)
                rows[chosen] = uniform_integers(facts.users, int(chosen.sum()), entropy)
                return replace(ordered, rows=rows).canonical()

            return draw

        return Plan(card, prepare, drowned=1 - moved < _DROWNED_BELOW)

    @classmethod
    def candidates(cls, users: int, *, bounds: Bounds, **_: Any) -> list["Reassign"]:
        """What an epsilon does depends on the number of users, so the grid is in the share kept."""
        odds = [share / (1 - share) * max(users - 1, 1) for share in _KEPT_SHARES]
        epsilons = {max(1.0, round(math.log(one), 1)) for one in [*odds, 1.0]}
        limit = Bounds(max_records=bounds.max_records)
        return [cls(epsilon=epsilon, bounds=limit) for epsilon in sorted(epsilons, reverse=True)]


@dataclass(frozen=True, kw_only=True, repr=False)
class Strangers(Mechanism):
    """Real users in random order, each unless a friend came before. It carries no guarantee.

    Args:
        truth: The ties, as any form of graph.
        time_step: "day", "month" or "year", to which released times are rounded. Without it no
            times are released.

    Examples:
        >>> kept = ng.release(reviews, ng.Strangers(truth=friends)).data.users
        >>> friends.aligned(kept).tie_count
        0
    """

    name = "strangers"
    truth: "GraphLike | None" = None
    time_step: str | None = None

    def plan(self, facts: Facts) -> Plan:
        """The card gives no count of the users who were kept or withheld."""
        self.expect(("truth",), ("time_step",))
        card = _real_rows_card(
            self,
            "No two published users are tied, as far as the owner knows.",
            "That any two published users are not friends.",
            "The withheld users' ties: each has a friend among the published ones. Outside data "
            "on them, even their numbers of records, brings much of the leak back, as does a "
            "second draw.",
        )

        def prepare(records: Records) -> Draw:
            ties = given_graph(self.truth).aligned(records.users).weights
            records = _with_times_by(records, self.time_step)

            def draw(entropy: Entropy = system_entropy) -> Records:
                barred = np.bincount(records.rows, minlength=len(records.users)) == 0
                for user in np.argsort(random_words(len(barred), entropy)).tolist():
                    if not barred[user]:
                        barred[ties.indices[ties.indptr[user] : ties.indptr[user + 1]]] = True
                return records.take(~barred[records.rows]).in_use().canonical()

            return draw

        return Plan(card, prepare)

    @classmethod
    def candidates(cls, users: int, *, truth: GraphLike, **_: Any) -> list["Strangers"]:
        """It has no strength to vary."""
        return [cls(truth=truth)]


@dataclass(frozen=True, kw_only=True, repr=False)
class Trim(Mechanism):
    """Real rows with a random few records each, or without rare items. It carries no guarantee.

    Args:
        keep_records: The most records of each user.
        min_item_users: The fewest users that an item needs in the release.
        time_step: "day", "month" or "year", to which released times are rounded. Without it no
            times are released.

    Examples:
        >>> len(ng.release(plays, ng.Trim(keep_records=1)).data)
        5
    """

    name = "trim"
    keep_records: int | None = None
    min_item_users: int | None = None
    time_step: str | None = None

    def plan(self, facts: Facts) -> Plan:
        """Rare items go first, so that no user's few records are spent on them, and again last."""
        if not self.given():
            raise InputError(
                f"{mechanism_option(self.name)} needs {option('keep_records')}, "
                f"{option('min_item_users')} or {option('time_step')}."
            )
        cuts = {name: value for name, value in self.given().items() if name in _CUTS}
        for name, value in cuts.items():
            require_count(name, value)
        card = _real_rows_card(self, "Records were only left out, and times rounded.")

        def prepare(records: Records) -> Draw:
            common = _without_rare(_with_times_by(records, self.time_step), self.min_item_users)
            if not len(common):
                raise InputError(
                    f"No item has {self.min_item_users or 1:,} users. Give a smaller "
                    f"{option('min_item_users')}."
                )

            def draw(entropy: Entropy = system_entropy) -> Records:
                order = np.lexsort((random_words(len(common), entropy), common.rows))
                rows = common.rows[order]
                place = np.arange(len(rows)) - np.searchsorted(rows, rows)
                kept = common.take(order[place < (self.keep_records or len(rows))])
                return _without_rare(kept, self.min_item_users).in_use().canonical()

            return draw

        return Plan(replace(card, parameters=cuts), prepare)

    @classmethod
    def candidates(cls, users: int, **_: Any) -> list["Trim"]:
        """Each cut alone, and then both."""
        fewest = [count for count in (10, 25, 50, 100) if 4 * count <= users]
        return [
            *(cls(min_item_users=count) for count in fewest),
            *(cls(keep_records=count) for count in (20, 10, 5)),
            *(cls(keep_records=10, min_item_users=count) for count in fewest[:2]),
        ]


def _real_rows_card(mechanism: Strangers | Trim, edit: str, *not_protected: str) -> Card:
    step = mechanism.time_step
    if step is not None:
        require_choice("time_step", step, TIME_STEPS)
    return Card(
        input="actions",
        mechanism=mechanism.name,
        protects=f"Nothing is guaranteed. {edit}",
        not_protected=(
            f"Any published record: its user, item{f', {step}' if step else ''} and value.",
            *not_protected,
            "Ties that the published rows suggest. netgame audit measures how far.",
        ),
    )


def _with_times_by(records: Records, step: str | None) -> Records:
    if step is None:
        return replace(records, times=None)
    require_times(records.times is not None, "time_step")
    return records.rounded(step)


def _without_rare(records: Records, fewest: int | None) -> Records:
    items = len(records.items)
    holders = np.bincount(
        np.unique(records.rows * np.int64(items) + records.columns) % items, None, items
    )
    return records.take(holders[records.columns] >= (fewest or 0))
