import numpy as np
import pytest
from scipy import optimize

from netgame.errors import InputError, TooLargeError
from netgame.identify import open_pairs
from netgame.identify.nonnegative import feasible_ranges
from netgame.identify.programs import extremes
from tests.identify.cone_cases import case_on, negative_case


def complete(games):
    return case_on(1 - np.eye(6), games, np.random.default_rng(0))


def test_known_determined_and_uncovered_pairs_need_no_solver(monkeypatch):
    monkeypatch.setattr("scipy.optimize.linprog", None)
    case = complete(6)
    case.has_benefits, case.in_subgraph = np.arange(6) < 2, np.arange(6) > 3
    found = feasible_ranges(case.recovery(), [("u4", "u5"), ("u0", "u3"), ("u2", "u3")])
    np.testing.assert_allclose(found[["low", "high"]], [[1, 1], [1, 1], [0, np.inf]])
    assert feasible_ranges(case.recovery(), found).equals(found)
    assert feasible_ranges(case.recovery(), []).empty


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        ([("u0", "nobody")], "'nobody' is not in the actions"),
        ([("u1", "u1")], "themselves"),
        (("u0", "u1"), "not a pair"),
    ],
)
def test_bad_pairs_are_refused(pairs, message):
    with pytest.raises(InputError, match=message):
        feasible_ranges(complete(2).recovery(), pairs)


def test_infeasible_knowledge_is_refused():
    with pytest.raises(InputError, match="negative weight"):
        feasible_ranges(negative_case(2).recovery(), [("u0", "u1")])


def test_an_unbounded_range_is_not_solved_again_without_presolve(monkeypatch):
    """HiGHS can fail on that second try."""
    solve = optimize.linprog

    def failing(cost, options=None, **rules):
        return optimize.OptimizeResult(status=4, message="") if options else solve(cost, **rules)

    monkeypatch.setattr(optimize, "linprog", failing)
    equal = {"A_eq": [[1, -1, 0], [0, 0, 1]], "b_eq": [2, 1]}
    assert extremes(equal, np.array([True, False, False])) == (2, np.inf)


def test_too_large_a_program_is_refused(monkeypatch):
    monkeypatch.setattr(open_pairs, "MAX_COEFFICIENTS", 10)
    with pytest.raises(TooLargeError, match="linear program"):
        feasible_ranges(complete(1).recovery(), [("u0", "u1")])
