from dataclasses import replace
from functools import reduce

import pytest
from dp_accounting import get_sigma_gaussian
from dp_accounting.pld import common, privacy_loss_distribution as pld

import netgame as ng
from netgame.privacy.accounting import Amount, LedgerState
from netgame.privacy.attacker import bound_of_budget, bound_of_releases
from netgame.privacy.ledger import _record_of, _state_of
from tests.privacy.test_ledger import costing

STEP = 2e-3


def gaussian(scale, threshold=0, **more):
    parameters = {"threshold_delta": threshold} if threshold else {}
    return costing(
        1, 1e-3, noise="gaussian", sensitivity=2, scale=scale, parameters=parameters, **more
    )


def noise(scale):
    return pld.from_gaussian_mechanism(scale, 2, value_discretization_interval=STEP)


def worst(epsilon, delta):
    return pld.from_privacy_parameters(common.DifferentialPrivacyParameters(epsilon, delta), STEP)


def share_right(*parts):
    together = reduce(lambda first, second: first.compose(second), parts)
    return (1 + together.get_delta_for_epsilon(0)) / 2  # that delta is the total variation


@pytest.mark.parametrize(
    ("cards", "oracle"),
    [
        ([gaussian(4), gaussian(9)], lambda: [noise(4), noise(9)]),
        ([gaussian(8, 0.01)] * 2, lambda: [noise(8), noise(8), worst(0, 0.02)]),
        (
            [costing(0.5), costing(0.5), costing(1.25)],
            lambda: [*[worst(0.5, 0)] * 2, worst(1.25, 0)],
        ),
        ([costing(1), gaussian(3)], lambda: [worst(1, 0), noise(3)]),
        ([gaussian(9, sampler="opendp")], lambda: [worst(1, 1e-3)]),
    ],
)
def test_the_bound_is_what_dp_accounting_composes(cards, oracle):
    assert bound_of_releases(cards) == pytest.approx(share_right(*oracle()), abs=2e-5)


def test_a_budgets_bound_is_that_of_the_worst_that_it_allows():
    assert bound_of_budget(LedgerState(Amount.of(2, 0.01))) == pytest.approx(
        share_right(worst(2, 0.01)), abs=2e-5
    )
    aside = Amount.of(1, 0.004).delta
    state = LedgerState(Amount.of(3, 0.01), accounting="gaussian", threshold_delta=aside)
    scale = 2 * get_sigma_gaussian(3 - 0.008, 0.006)
    assert bound_of_budget(state) == pytest.approx(
        share_right(noise(scale), worst(0, 0.004)), abs=2e-5
    )
    full = state.charged(gaussian(scale * (1 + 1e-6), 0.004))
    assert bound_of_budget(full) == bound_of_budget(state)
    assert full.spent.epsilon == pytest.approx(3, abs=1e-4)
    assert _state_of(_record_of(full)) == full
    with pytest.raises(ng.BudgetError, match="no more than is left"):
        state.charged(gaussian(scale * (1 - 1e-6)))
    with pytest.raises(ng.BudgetError, match=r"has 0\.001 left for that"):
        state.charged(gaussian(99, 0.003)).charged(gaussian(99, 0.002))


def test_added_epsilons_of_a_tables_people_are_bounded_as_gaussian_noise():
    def card(epsilon, delta):
        scale = 2 * get_sigma_gaussian(epsilon, delta) * (1 + 1e-6)
        return costing(epsilon, delta, unit="person", noise="gaussian", sensitivity=2, scale=scale)

    empty, whole, third = LedgerState(Amount.of(3, 3e-4)), card(3, 3e-4), card(1, 1e-4)
    bound = bound_of_budget(state := empty.charged(third))
    assert bound == pytest.approx(share_right(noise(whole.scale), worst(0, 3e-4)), abs=2e-5)
    assert bound_of_releases([third] * 3) < bound_of_releases([whole]) < bound
    too_little = replace(third, scale=third.scale / 2)
    too_often = replace(third, parameters={"threshold_delta": 2e-4})
    for other in (costing(1, unit="person"), too_little, too_often):
        with pytest.raises(ng.InputError, match="only Gaussian noise"):
            state.charged(other)


def test_an_own_card_without_a_delta_keeps_the_general_bound():
    own = costing(1, unit="person")
    state = LedgerState(Amount.of(3, 0)).charged(own).charged(own)
    assert bound_of_budget(state) == pytest.approx(share_right(worst(3, 0)), abs=2e-5)
    with pytest.raises(ng.InputError, match="the two budgets add up"):
        state.charged(replace(own, input="graph"))


def test_huge_epsilons_bound_nothing():
    assert bound_of_releases([costing(500), costing(499), gaussian(1e-3)]) == 1
