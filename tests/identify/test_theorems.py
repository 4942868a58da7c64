"""Verdicts, statuses and recovered weights against the paper's explicit matrix."""

import itertools

import numpy as np
import pandas as pd
import pytest

import netgame as ng
from netgame.identify import null_space
from proofs_checks.explicit import reduced_system

KINDS = ["real", "integer", "degenerate", "tiny", "huge", "uneven"]
# Tiny and huge tables are real ones with a common factor, which any few of them show.
CASES = dict(zip(KINDS, [150, 150, 150, 40, 40, 100], strict=True))


def random_case(kind, seed):
    """(A, the same rows at a common scale, P, S)."""
    random = np.random.default_rng([KINDS.index(kind), seed])
    users, games = random.integers(2, 10), random.integers(1, 10)
    plain = random.normal(size=(users, games))
    if kind == "integer" or random.random() < 0.3:
        plain = random.integers(-1, 3, (users, games)).astype(float)
    if kind == "degenerate" or random.random() < 0.3:
        plain[random.integers(users)] = 0
        plain[random.integers(users, size=2)] = plain[random.integers(users)]
    scale = {"tiny": 1e-8, "huge": 1e8, "uneven": 10 ** random.uniform(-3, 3, (users, 1))}
    shares = random.choice([0, 0.3, 0.6, 0.8, 1], 2, p=[0.1, 0.2, 0.3, 0.25, 0.15])
    p, s = (np.flatnonzero(random.random(users) < share).tolist() for share in shares)
    return plain * scale.get(kind, 1), plain, p, s


def explicit(actions, p, s):
    """(columns, rank, status matrix, condition number over the row space)."""
    matrix, pairs = reduced_system(actions, 0.3, p, s)
    status = np.full((len(actions),) * 2, 2)
    status[np.ix_(s, s)] = 0
    np.fill_diagonal(status, 0)
    if not matrix.size:
        return len(pairs), 0, status, 1.0
    _, values, right = np.linalg.svd(matrix)
    rank = np.linalg.matrix_rank(matrix)
    for (i, j), freedom in zip(pairs, np.linalg.norm(right[rank:], axis=0), strict=True):
        status[i, j] = status[j, i] = 1 if freedom < 1e-9 else 2
    return len(pairs), rank, status, values[0] / values[rank - 1] if rank else 1.0


def random_graph(users, seed):
    random = np.random.default_rng(seed)
    upper = np.triu(random.random((users, users)) * (random.random((users, users)) < 0.5), 1)
    return upper + upper.T


@pytest.mark.parametrize("kind", KINDS)
def test_verdict_rank_and_statuses_equal_the_explicit_matrix(kind):
    verdicts = set()
    for seed in range(CASES[kind]):
        actions, plain, p, s = random_case(kind, seed)
        # Scaling rows changes nothing in exact arithmetic, and the oracle needs them even.
        unknowns, rank, status, _ = explicit(plain, p, s)
        found = ng.identify_ties(actions, known_benefits=p, known_subgraph=s)
        assert (found.unknowns, found.rank) == (unknowns, rank), seed
        np.testing.assert_array_equal(found.status_matrix(), status, err_msg=str(seed))
        assert found.identifiable == (status != 2).all()
        np.fill_diagonal(status, 3)
        expected = [(status == code).sum(axis=1) for code in range(3)]
        np.testing.assert_array_equal(found.per_user().iloc[:, 1:].T, expected)
        verdicts.add(found.fails)
    assert verdicts == {(), ("coverage",), ("rank",), ("coverage", "rank")}


def test_tall_tables_need_no_bases_and_equal_the_explicit_matrix():
    shortened = 0
    for seed in range(60):
        random = np.random.default_rng(seed)
        actions = random.integers(-2, 3, (16, random.integers(1, 4))).astype(float)
        p, s = (
            np.flatnonzero(random.random(16) < share) for share in random.random(2) * [1.3, 0.6]
        )
        unknowns, rank, status, _ = explicit(actions, p.tolist(), s.tolist())
        found = ng.identify_ties(actions, known_benefits=p, known_subgraph=s)
        assert (found.unknowns, found.rank) == (unknowns, rank), seed
        np.testing.assert_array_equal(found.status_matrix(), status)
        shortened += isinstance(found.space, null_space.EveryPairMoves)
    assert 20 < shortened < 60


@pytest.mark.parametrize("blur", [0, 1e-9], ids=["clear", "too fine for a Gram matrix"])
@pytest.mark.parametrize("present", [0.02, 1])
def test_cholesky_gives_the_svds_verdict(monkeypatch, present, blur):
    random = np.random.default_rng(0)
    actions = random.normal(size=(60, 400)) * (random.random((60, 400)) < present)
    actions[[3, 40, 41, 50]] = actions[5], 2 * actions[42], actions[43] - actions[7], actions[51]
    actions[50] *= 1 + blur * random.normal(size=400)
    known = {"known_benefits": range(30), "known_subgraph": range(20, 42)}
    by_svd = ng.identify_ties(actions, **known)
    monkeypatch.setattr(null_space, "_CHOLESKY_FROM", 0)
    found = ng.identify_ties(actions, **known)
    assert (found.space.rows._gram is None) == bool(blur)
    assert found.rank == by_svd.rank < found.unknowns
    np.testing.assert_array_equal(found.status_matrix(), by_svd.status_matrix())
    assert found.margin.smallest_kept <= by_svd.margin.smallest_kept * (1 + 1e-6)


def test_past_five_thousand_users_only_a_tall_table_gets_the_papers_verdict():
    actions = np.random.default_rng(0).normal(size=(5001, 3))
    found = ng.identify_ties(actions, known_benefits=range(10))
    assert (found.rank, found.counts["determined"]) == (30, 0)
    with pytest.raises(ng.TooLargeError, match="limited to 5,000 users"):
        ng.identify_ties(actions, known_benefits=range(10), known_subgraph=range(5, 5001))


@pytest.mark.parametrize("kind", KINDS)
def test_determined_weights_are_recovered(kind):
    for seed in range(CASES[kind] // 2):
        actions, _, p, s = random_case(kind, seed)
        graph = random_graph(len(actions), seed)
        benefits = actions - 0.1 * graph @ actions
        found = ng.recover_weights(
            actions, beta=0.1, benefits=benefits, weights=graph, known_benefits=p, known_subgraph=s
        )
        fixed = found.identification.status_matrix() != 2
        error = np.abs(found.solution - graph)[fixed].max()
        assert found.consistent, seed
        assert error <= found.error_bound, seed
        if explicit(actions, p, s)[3] < 1e6:
            assert error < 1e-8, seed


def test_null_vectors_keep_the_equations():
    for seed in range(100):
        actions, _, p, s = random_case("degenerate", seed)
        found = ng.identify_ties(actions, known_benefits=p, known_subgraph=s)
        if found.nullity and isinstance(found.space, null_space.NullSpace):
            member = found.space.sample(np.random.default_rng(seed))
            assert np.abs((member @ actions)[p]).max() < 1e-9 * np.abs(member).max()


def test_fewest_games_is_where_generic_data_first_has_full_rank():
    random = np.random.default_rng(0)
    for x, y, t in itertools.product(range(8), range(4), range(4)):
        if x and x + y + t > 1:
            p, s = list(range(x + y)), list(range(x, x + y + t))
            actions = random.normal(size=(x + y + t, 15))
            fewest = ng.identify_ties(actions, known_benefits=p, known_subgraph=s).fewest_games
            unknowns, rank, *_ = explicit(actions[:, :fewest], p, s)
            assert explicit(actions[:, : fewest - 1], p, s)[1] < rank == unknowns


def test_twenty_users_need_fifteen_games_and_poor_coverage_needs_more_than_any():
    actions = np.ones((20, 1))
    assert ng.identify_ties(actions, known_benefits=range(20)).fewest_games == 15
    assert ng.identify_ties(actions, known_benefits=range(18)).fewest_games is None


def test_the_target_verdict_on_example_2():
    actions = np.random.default_rng(0).normal(size=(6, 4))
    found = ng.identify_ties(actions, known_benefits=[0, 1], known_subgraph=[1, 2, 3])
    assert found.counts == {"known": 3, "determined": 7, "undetermined": 5}
    exposed, mixed = found.target([0, 1]), found.target([3, 4])
    assert exposed["identifiable"]
    assert exposed["touching"] == {"known": 2, "determined": 7, "undetermined": 0}
    assert not mixed["identifiable"]
    assert mixed["among"] == {"known": 0, "determined": 0, "undetermined": 1}


@pytest.mark.parametrize(("gap", "close"), [(1e-3, False), (1e-13, True), (0, False)])
def test_a_near_repeat_is_a_close_call(gap, close):
    actions = np.array([[1, 0, 0], [0, 1, 0], [0, 1, gap]])
    assert ng.identify_ties(actions, known_benefits=[0]).margin.is_close == close


@pytest.mark.parametrize("games", [7, 30])
def test_inconsistent_knowledge_is_reported_with_its_least_squares_residual(games, caplog):
    random = np.random.default_rng(1)
    actions, benefits = random.normal(size=(2, 8, games))
    found = ng.recover_weights(actions, beta=0.3, benefits=benefits)
    matrix, pairs = reduced_system(actions, 0.3, range(8), [])
    best = np.linalg.lstsq(matrix, (actions - benefits).T.ravel())[0]
    np.testing.assert_allclose([found.solution[pair] for pair in pairs], best, atol=1e-8)
    assert not found.consistent
    assert f"{found.residual:.3g}" in caplog.text


def test_only_the_stated_knowledge_is_used():
    actions, graph = np.random.default_rng(2).normal(size=(7, 3)), random_graph(7, 2)
    benefits = actions - 0.1 * graph @ actions
    stated = {"beta": 0.1, "known_benefits": [0, 1, 2], "known_subgraph": [2, 3, 4]}
    first = ng.recover_weights(actions, benefits=benefits.copy(), weights=graph.copy(), **stated)
    benefits[3:], graph[5, 6], graph[6, 5] = 9, 9, 9
    second = ng.recover_weights(actions, benefits=benefits, weights=graph, **stated)
    np.testing.assert_array_equal(first.solution, second.solution)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"beta": 0}, "beta = 0"),
        ({"known_benefits": ["zed"]}, "'zed'"),
        ({"known_subgraph": [0, 1]}, "weights="),
        ({"benefits": np.ones((2, 2))}, "no user ids"),
        ({"benefits": np.ones((3, 1))}, "not in the benefits"),
        ({"weights": pd.DataFrame({"a": [0, 1], "b": [1, 0], "weight": [1, 2]})}, "not symmetric"),
    ],
)
def test_bad_knowledge_is_refused(change, message):
    with pytest.raises(ng.InputError, match=message):
        ng.recover_weights(np.ones((3, 2)), **{"beta": 0.1, "benefits": np.ones((3, 2)), **change})
