"""`Scope`: the pairs that a ranking is evaluated on, with the samples that all estimators share."""

from dataclasses import dataclass, field
from functools import cached_property
from math import comb

import numpy as np

from netgame.data.condensed import Condensed
from netgame.data.graph import Graph
from netgame.data.ranking import Pairs

_HEADLINE_GUESSES = 1000
_SAMPLED_NON_TIES = 50_000
_MATCHED_NON_TIES, _MOST_MATCHES_PER_TIE = 60_000, 50
_MATCH_WINDOW, _LEAST_WINDOW = 0.005, 3  # ranks of activity either side: a share of the users


@dataclass(frozen=True, eq=False)
class Scope:
    """All pairs among some users, less any ties that the attacker was given."""

    truth: Graph
    members: np.ndarray  # a mask over the users
    ties: Pairs
    guesses: int  # the length of the headline top list
    sample: Pairs  # uniform non-ties
    matched: Pairs  # non-ties, each between users about as active as those of a true tie
    matched_to: np.ndarray  # that tie's place in `ties`
    given: Pairs | None = None  # the ties that the attacker knows
    resampled: dict[tuple[int, int], np.ndarray] = field(default_factory=dict)  # by count and seed

    @classmethod
    def among(
        cls,
        truth: Graph,
        members: np.ndarray,
        activity: np.ndarray,
        guesses: int | None,
        seed: int,
        sampled: int | None = None,
        given: np.ndarray | None = None,
    ) -> "Scope":
        """The scope of these users. It may hold no ties: see `is_scorable`.

        `given` is a mask over `truth.edges()`, of ties that count neither way.
        """
        random = np.random.default_rng(seed)
        i, j, _ = truth.edges()
        inside, known = members[i] & members[j], None
        if given is not None:
            inside, known = inside & ~given, (i[given], j[given])
        ties, users = (i[inside], j[inside]), np.flatnonzero(members)
        # More guesses than there are ties would dilute a perfect attack into a low precision.
        pairs = comb(len(users), 2) - (0 if known is None else len(known[0]))
        guesses = min(guesses, pairs) if guesses else min(_HEADLINE_GUESSES, len(ties[0]))
        a, b = random.choice(users, (2, (sampled or _SAMPLED_NON_TIES) if len(users) else 0))
        sample = _are_non_ties(truth, a, b)
        c, d, source = _activity_matches(ties, users, activity, random)
        kept = _are_non_ties(truth, c, d)
        samples = (a[sample], b[sample]), (c[kept], d[kept]), source[kept]
        return cls(truth, members, ties, guesses, *samples, known)

    @property
    def tie_count(self) -> int:
        return len(self.ties[0])

    @property
    def pair_count(self) -> int:
        return comb(int(self.members.sum()), 2) - (0 if self.given is None else len(self.given[0]))

    @property
    def tied(self) -> list[Pairs]:
        """All true ties: those to find, and any that were given."""
        return [self.ties] if self.given is None else [self.ties, self.given]

    @property
    def is_scorable(self) -> bool:
        """Whether there are both ties and non-ties."""
        return 0 < self.tie_count < self.pair_count

    def are_non_ties(self, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        """A mask over these pairs."""
        return _are_non_ties(self.truth, i, j)

    @cached_property
    def non_ties(self) -> np.ndarray:
        """A mask over all pairs, in the order of `Condensed`."""
        members = self.members
        mask = np.concatenate([members[user + 1 :] & own for user, own in enumerate(members)])
        for pairs in self.tied:
            mask[Condensed(mask, len(members)).places(*pairs)] = False
        return mask


def _are_non_ties(truth: Graph, i: np.ndarray, j: np.ndarray) -> np.ndarray:
    return (i != j) & (truth.weights[i, j] == 0) if len(i) else np.zeros(0, dtype=bool)


def _activity_matches(
    ties: Pairs, users: np.ndarray, activity: np.ndarray, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Replace both ends of true ties by users near them in activity: (i, j, which tie)."""
    count = len(ties[0])
    source = (
        np.arange(count) if count <= _MATCHED_NON_TIES else random.choice(count, _MATCHED_NON_TIES)
    )
    source = np.repeat(source, min(_MOST_MATCHES_PER_TIE, _MATCHED_NON_TIES // max(len(source), 1)))
    order = users[np.lexsort((random.random(len(users)), activity[users]))]
    rank = np.zeros(len(activity), dtype=np.intp)
    rank[order] = np.arange(len(order))
    window = max(_LEAST_WINDOW, int(_MATCH_WINDOW * len(users)))

    def stand_ins(ends: np.ndarray) -> np.ndarray:
        low = np.maximum(rank[ends] - window, 0)
        high = np.minimum(rank[ends] + window + 1, len(order))
        return order[random.integers(low, high)]

    return stand_ins(ties[0][source]), stand_ins(ties[1][source]), source
