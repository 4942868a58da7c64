"""The choice of items for made-up users, where there is no catalogue.

An item must pass a threshold, and most of a person's items never will. So the choice takes several
rounds, and in each people move their weight to those of their items that can still pass and are not
yet sure to. The idea is that of MAD2R (Chen et al. 2025), but every round is a plain sum over
people. docs/methods/guarantees.md has the proof.
"""

import math

import numpy as np
from scipy import sparse, special

from netgame.data.arrays import with_data
from netgame.feedback import log
from netgame.options import option
from netgame.privacy.mechanisms.measurements import (
    MOST_NAMED,
    Budget,
    Stages,
    clipped_sums,
    named_rows,
    named_sums,
)
from netgame.privacy.people import Rows

_SHARE, ROUNDS = 0.4, 4
_LEVELS = 255  # of priority above the least. Whole numbers keep a row's length exact


class UnionBudget(Budget):
    """A budget whose items, without a catalogue, are chosen by `chosen_items`."""

    @property
    def least_people(self) -> int | None:
        if self.threshold_delta is None:
            return None
        return math.ceil(union_threshold(self.scale(_SHARE), self.threshold_delta))

    def item_scores(self, table: Rows) -> np.ndarray:
        if (least := self.least_people) is None:
            return super().item_scores(table)
        log.info(
            f"Without {option('items')}, an item is released only if about {least:,} people have "
            "it, and several times as many if they have many other items."
        )
        return table.summed(named_sums)


def union_threshold(scale: float, delta: float) -> float:
    """What none of a newcomer's own items passes, but with chance δ, however they are weighted."""
    # A five-hundredth of the scale covers each round's grid, and the rounding here.
    return float(1 - scale * special.ndtri(delta / MOST_NAMED) + scale / 500)


def chosen_items(
    table: Rows, sums: np.ndarray, stages: Stages
) -> tuple[np.ndarray, np.ndarray, float]:
    """As `Stages.named_items`: the columns that pass, their first round's scores, and its noise.

    The mean score of all rounds decides. Those of later rounds do not measure popularity.
    """
    assert stages.budget.threshold_delta is not None, "no delta was set aside for a threshold"
    share, named = _SHARE / ROUNDS, np.flatnonzero(sums)
    scale, priorities = stages.scale(share), np.ones(table.width, np.int16)
    needed = ROUNDS * union_threshold(scale / math.sqrt(ROUNDS), stages.budget.threshold_delta)
    rows = named_rows(table)
    total = first = stages.measure(sums[named], share)
    for done in range(1, ROUNDS):
        priorities[named] = _priorities(total / scale, needed / scale, done)
        total = total + stages.measure(rows.summed(focused_sums, priorities)[named], share)
    passed = total > needed
    return named[passed], first[passed], scale


def focused_sums(rows: sparse.csr_array, priorities: np.ndarray) -> np.ndarray:
    """The sum over people of their items' priorities, scaled to a length of 1 for each person."""
    return clipped_sums(with_data(rows, priorities[rows.indices]))


def _priorities(totals: np.ndarray, needed: float, done: int) -> np.ndarray:
    """From each item's own total so far, in standard deviations of one round.

    No other item may have a say: that one could be a newcomer's, and would then move everyone.
    """
    promise = (totals / math.sqrt(done) + 1 - 4 * done / ROUNDS) / 2.5
    need = ((needed - totals) / math.sqrt(ROUNDS - done) + 2) / 7
    return np.asarray(1 + np.round(_LEVELS * promise.clip(0, 1) * need.clip(0, 1)))
