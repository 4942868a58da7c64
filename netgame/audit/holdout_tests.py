"""Three tests of made-up users against a holdout: copies, membership inference and leaked ties.

Each returns its figures and one p-value, which allows for all the comparisons that it makes. The
real users are the members, whom the tool saw, and the holdout. `is_member` tells them apart.
"""

from collections.abc import Sequence
from math import comb
from typing import Any

import numpy as np
from scipy import sparse, stats

from netgame.audit.exact_copies import LONG_ROW, long_rows_found, more_often
from netgame.audit.recommender import holders_of
from netgame.audit.resemblance import Resemblance
from netgame.data.graph import Graph
from netgame.data.table import Actions
from netgame.learn.learn import learn_ties

_NEAR = 0.6  # the least similarity of a near copy
_LEAD, _RARE = 0.3, 10.0  # of a rare row's copy: in similarity, and the rarity that is shared
_UNIQUE, _FEW_ROWS = 30.0, 5  # the rarity of a row that hardly any two people have by chance
_TOP_SHARE = 0.05  # of the real users: those of whom an attacker is surest
_FALSE_POSITIVES = 0.01
_GUESSES, _PERMUTATIONS = 1000, 1999


def copies(
    view: sparse.csr_array, resemblances: Sequence[Resemblance], is_member: np.ndarray
) -> dict[str, Any]:
    """Real rows that are among the made-up ones, exactly or nearly.

    A near copy is a made-up row that is similar to a real one, and more so than any other real row.
    A small holdout cannot prove a few copies, and none can if the tool saw it too. So the copies
    of rare rows are also held against how often two real users share a rare row.
    """
    real, made_up = view[: len(is_member)], view[len(is_member) :]
    shortest = np.clip(np.median(resemblances[0].lengths), 2, LONG_ROW)
    is_near, is_rare, is_unique, is_verbatim, has_twin = np.zeros((5, len(is_member)), bool)
    for one in resemblances:
        is_long = one.lengths >= shortest
        is_near |= is_long & (one.to_made_up >= _NEAR) & (one.to_made_up > one.to_real)
        is_shared = is_long & _shares_rare_row(one.to_made_up, one.to_real, one.rarity)
        is_rare |= is_shared
        is_unique |= is_shared & (one.rarity >= _UNIQUE)
        is_verbatim |= is_shared & (one.rarity >= _UNIQUE) & (one.to_made_up == 1)
        has_twin |= is_long & _shares_rare_row(one.to_real, one.to_second, one.rarity)
    groups, is_tested = (is_member, ~is_member), resemblances[0].lengths >= shortest
    tests = {
        "exact": more_often(*(long_rows_found(real[group], made_up) for group in groups)),
        "near": _among_members(is_near[is_tested], is_member[is_tested]),
        "rare": _among_members(is_rare, is_member),
    }
    # Two real users make one pair of twins, and a real user meets every made-up row.
    found, twins = int(is_rare.sum()), int(np.ceil(has_twin.sum() / 2))
    odds = made_up.shape[0] / (len(is_member) / 2)
    tests["rare_against_twins"] = {
        "rows": found,
        "very_rare": int(is_unique.sum()),
        "verbatim": int(is_verbatim.sum()),
        "in_holdout": int(is_rare[~is_member].sum()),
        "by_chance": twins * odds,
        "p_value": float(stats.binom.sf(found - 1, found + twins, odds / (1 + odds))),
    }
    return tests | {"p_value": _bonferroni([test["p_value"] for test in tests.values()])}


def repeats_real_rows(resemblances: Sequence[Resemblance], is_member: np.ndarray) -> bool:
    """Whether most of the holdout's rare rows are other real users' too."""
    view = resemblances[0]
    is_repeated = view.to_real[~is_member & (view.rarity >= _UNIQUE)] == 1
    return bool(is_repeated.sum() > max(len(is_repeated) / 2, _FEW_ROWS))


def membership_inference(
    view: sparse.csr_array, resemblances: Sequence[Resemblance], is_member: np.ndarray
) -> dict[str, Any]:
    """How well an attacker who knows the real rows tells members from the holdout, at best."""
    scores = {
        "nearest row": np.max([one.to_made_up - one.to_real for one in resemblances], axis=0),
        "similar rows": np.sum([one.crowding for one in resemblances], axis=0),
        "rare items": _item_surplus(view, len(is_member)),
    }
    attacks = {name: _attack(score, is_member) for name, score in scores.items()}
    best = max(attacks, key=lambda name: attacks[name]["auc"])
    p_value = _bonferroni([attack["p_value"] for attack in attacks.values()])
    return attacks[best] | {"by": best, "attacks": attacks, "p_value": p_value}


def leaked_ties(
    made_up: sparse.csr_array,
    resemblances: Sequence[Resemblance],
    truth: Graph,
    is_member: np.ndarray,
    methods: Sequence[str],
    seed: int,
) -> dict[str, Any]:
    """Ties that are guessed between made-up rows, and are true of the users whom those resemble.

    Friends are alike, so some guesses are right whatever the rows. It is a leak if they beat
    chance, and find more of the members' ties than of the ties of holdout users.
    """
    stand_ins = _stand_ins(resemblances)
    users = np.flatnonzero(stand_ins >= 0)
    if len(users) < 2:
        users, stand_ins = np.arange(2), np.zeros(2, int)  # one blind guess
    table, found = Actions(made_up[stand_ins[users]], truth.users[users]), {}
    for method in methods:
        listed = learn_ties(table, method, device="cpu").top(min(_GUESSES, truth.tie_count))
        i, j = (truth.users.get_indexer(listed[end]) for end in ("user_a", "user_b"))
        found[method] = _guessed_ties(i, j, truth, is_member, seed)
    best = min(found, key=lambda name: (found[name]["p_value"], -found[name]["right"]))
    p_value = _bonferroni([one["p_value"] for one in found.values()])
    return found[best] | {"by": best, "p_value": p_value}


def _shares_rare_row(
    similarity: np.ndarray, runner_up: np.ndarray, rarity: np.ndarray
) -> np.ndarray:
    """Whether a match is near, far ahead of the next real row, and rests on much that is rare.

    What two rows share has a rarity of at least similarity² × that of either.
    """
    stands_out = similarity >= np.maximum(_NEAR, runner_up + _LEAD)
    return np.asarray(stands_out & (similarity**2 * rarity >= _RARE))


def _among_members(is_found: np.ndarray, is_member: np.ndarray) -> dict[str, float]:
    groups = is_found[is_member], is_found[~is_member]
    return more_often(*([group.sum(), (~group).sum()] for group in groups))


def _bonferroni(p_values: Sequence[float]) -> float:
    return float(min(1, len(p_values) * min(p_values)))


def _item_surplus(view: sparse.csr_array, real: int) -> np.ndarray:
    """How much more often a user's items are made up than the other real users explain."""
    holders, made_up = holders_of(view[:real]), holders_of(view[real:])
    others = np.maximum(holders, 1) - 0.5  # all but the user, and a half for an item of nobody else
    surplus = made_up / others - made_up.sum() / holders.sum()
    spread = np.sqrt(view[:real] @ (1 / others))
    return np.asarray(view[:real] @ surplus / np.where(spread > 0, spread, 1))


def _attack(scores: np.ndarray, is_member: np.ndarray) -> dict[str, Any]:
    """One score's AUC with DeLong's interval. Its highest scores are tested by themselves too."""
    members, holdout = scores[is_member], scores[~is_member]
    ranks = stats.rankdata(scores)
    wins = (ranks[is_member] - stats.rankdata(members)) / len(holdout)
    losses = (ranks[~is_member] - stats.rankdata(holdout)) / len(members)
    auc, margin = float(wins.mean()), 1.96 * float(np.hypot(stats.sem(wins), stats.sem(losses)))
    overall = stats.mannwhitneyu(members, holdout, alternative="greater").pvalue
    surest = _among_members(scores > np.quantile(scores, 1 - _TOP_SHARE), is_member)["p_value"]
    threshold = np.quantile(holdout, 1 - _FALSE_POSITIVES, method="higher")
    return {
        "auc": auc,
        "interval": [max(auc - margin, 0), min(auc + margin, 1)],
        "recall": float(np.mean(members > threshold)),
        "p_value": _bonferroni([np.nan_to_num(overall, nan=1), surest]),
    }


def _stand_ins(resemblances: Sequence[Resemblance]) -> np.ndarray:
    """For each real user, the nearest of the made-up rows that resemble them most, or -1."""
    closeness = np.array([one.closeness for one in resemblances])
    resembled = np.choose(closeness.argmax(axis=0), [one.resembled for one in resemblances])
    rows = np.argsort(-closeness.max(axis=0), kind="stable")
    rows = rows[closeness.max(axis=0)[rows] > 0]
    users, first = np.unique(resembled[rows], return_index=True)
    stand_ins = np.full(len(resemblances[0].rarity), -1)
    stand_ins[users] = rows[first]
    return stand_ins


def _guessed_ties(
    i: np.ndarray, j: np.ndarray, truth: Graph, is_member: np.ndarray, seed: int
) -> dict[str, Any]:
    """The figures of one list of guesses. The test permutes who is a member."""
    is_right = truth.weights[i, j] != 0
    ties, right = truth.weights.astype(bool).astype(np.float64), int(is_right.sum())

    def among(members: np.ndarray) -> tuple[int, float]:
        """How many ties between these users were guessed, and how many there are."""
        return int((is_right & members[i] & members[j]).sum()), members @ (ties @ members) / 2

    def surplus(members: np.ndarray) -> float:
        guessed, there = among(members)
        return guessed - right * there / truth.tie_count

    random, chance = np.random.default_rng(seed), truth.tie_count / comb(len(is_member), 2)
    permuted = np.array([surplus(random.permutation(is_member)) for _ in range(_PERMUTATIONS)])
    against_holdout = (1 + np.sum(permuted >= surplus(is_member))) / (1 + _PERMUTATIONS)
    guessed, there = among(is_member)
    return {
        "guesses": len(i),
        "right": right,
        "chance": chance,
        "share": float(guessed / there),
        "by_chance": float((right - guessed) / (truth.tie_count - there)),
        "p_value": float(max(against_holdout, stats.binom.sf(right - 1, len(i), chance))),
    }
