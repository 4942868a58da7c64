from itertools import combinations

import numpy as np
import pytest

from netgame import NetgameError, RankedTies
from netgame.data import ranking
from netgame.data.ids import as_ids


def ranked(scores, users):
    return RankedTies(as_ids(users, "user"), ranking.MatrixScorer(scores), "test", "none")


@pytest.mark.parametrize("count", [1, 17, 190, 1000])
@pytest.mark.parametrize("cells", [1, 70, 10_000])
def test_the_top_list_is_a_full_sort_whatever_the_blocks_and_order(count, cells, monkeypatch):
    monkeypatch.setattr(ranking, "BLOCK_CELLS", cells)
    rng = np.random.default_rng(0)
    scores = rng.integers(-3, 3, (20, 20))
    scores = scores + scores.T + 99 * np.eye(20)
    pairs = sorted(combinations(range(20), 2), key=lambda pair: -scores[pair])[:count]
    order = rng.permutation(20)
    top = ranked(scores[np.ix_(order, order)], order).top(count)
    assert top.values.tolist() == [[str(a), str(b), scores[a, b]] for a, b in pairs]


def test_one_user_has_no_pairs():
    assert ranked(np.zeros((1, 1)), ["a"]).top(5).empty


def test_nan_scores_are_an_error():
    with pytest.raises(NetgameError, match="NaN"):
        ranked(np.full((3, 3), np.nan), list("abc")).top(1)
