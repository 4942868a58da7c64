import json
import math
import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from dp_accounting import GaussianDpEvent, pld
from dp_accounting.pld import common, privacy_loss_distribution
from scipy.stats import norm

import netgame as ng
from netgame.privacy.calibration import pure_mu

TABLE = np.array([[1.0, 0.0], [0.0, 1.0], [1.0, 1.0]])


def card_of(epsilon, delta=1e-6, **settings):
    bounds = ng.Bounds(value_min=0, value_max=3)
    mechanism = ng.Direct(unit="entry", epsilon=epsilon, delta=delta, bounds=bounds, **settings)
    return ng.release(TABLE, mechanism, ids_are_public=True).card


def pure(epsilon):
    return card_of(epsilon, None, noise="laplace")


@pytest.fixture
def book(tmp_path):
    return ng.Ledger.create(tmp_path / "b.json", epsilon=4, delta=1e-6, accounting="gaussian")


@pytest.mark.parametrize(
    "settings",
    [
        [{"epsilon": 1}] * 10,
        [{"epsilon": 0.1 * k, "delta": 10.0**-k} for k in range(3, 13)],
        [{"epsilon": 0.9, "calibration": "classical"}] * 10,
    ],
)
def test_ten_gaussian_releases_cost_what_dp_accounting_says(book, settings):
    accountant = pld.PLDAccountant(value_discretization_interval=1e-3)
    for one in settings:
        card = card_of(**one)
        book.charge(card)
        accountant.compose(GaussianDpEvent(card.scale / 3))  # a value ranges over 0 to 3
    spent = book.read().spent.to_floats()
    assert spent == {"epsilon": pytest.approx(accountant.get_epsilon(1e-6), 1e-4), "delta": 1e-6}


def test_the_release_that_dp_accounting_puts_over_the_budget_is_the_first_refused(book):
    card, accountant = card_of(1), pld.PLDAccountant(value_discretization_interval=1e-3)
    while accountant.compose(GaussianDpEvent(card.scale / 3)).get_epsilon(1e-6) <= 4:
        book.charge(card)
    before = book.path.read_bytes()
    with pytest.raises(ng.BudgetError, match="no more than is left"):
        book.charge(card)
    assert book.path.read_bytes() == before
    assert len(book.read().charges) > 4


@pytest.mark.parametrize("earlier", [[], [1], [0.3, 2.5, 1e-3], [3.999]])
def test_what_remains_can_be_spent_as_printed_and_no_more(book, earlier):
    for epsilon in earlier:
        book.charge(card_of(epsilon))
    left = book.read().remaining.to_floats()
    with pytest.raises(ng.BudgetError):
        book.charge(card_of(left["epsilon"] * (1 + 1e-9)))
    state = book.charge(card_of(**left))
    assert 4 - 1e-12 < state.spent.epsilon <= 4
    with pytest.raises(ng.BudgetError, match="used up"):
        book.charge(card_of(1e-3))


@pytest.mark.parametrize("epsilon", [1e-3, 0.3, 1, 8, 30])
def test_a_pure_release_costs_the_least_mu_that_dominates_it(epsilon):
    alarms = np.append(np.linspace(0, 1, 1001), 1 / (1 + math.exp(epsilon)))
    misses = np.maximum(1 - math.exp(epsilon) * alarms, math.exp(-epsilon) * (1 - alarms))
    mu = pure_mu(epsilon)
    assert (norm.cdf(norm.isf(alarms) - mu) <= misses + 1e-15).all()
    assert norm.cdf(norm.isf(alarms[-1]) - mu * 0.999) > alarms[-1]


def test_a_mixture_costs_no_less_than_dp_accounting_says(book):
    book.charge(pure(0.4))
    state = book.charge(card := card_of(1))
    worst = privacy_loss_distribution.from_privacy_parameters(
        common.DifferentialPrivacyParameters(0.4, 0), 1e-3
    )
    noise = privacy_loss_distribution.from_gaussian_mechanism(
        card.scale, 3, value_discretization_interval=1e-3
    )
    assert worst.compose(noise).get_epsilon_for_delta(1e-6) < state.spent.epsilon
    mu = -2 * norm.ppf(1 / (1 + math.exp(0.4)))
    assert float(state.charges[0].mu_squared) == pytest.approx(mu**2, 1e-12)


@pytest.mark.parametrize(
    ("changes", "error", "words"),
    [
        ({"parameters": {"threshold_delta": 6e-7}}, ng.InputError, "catalogue with items="),
        ({"sampler": "opendp"}, ng.InputError, "discrete Gaussian"),
        ({"sensitivity": None}, ng.InputError, "no Gaussian noise"),
        ({"noise": "laplace"}, ng.InputError, "no Gaussian noise"),
        ({"noise": "laplace", "delta": 0.0}, ng.BudgetError, "more than its epsilon"),
        ({"noise": "laplace", "delta": 0.0, "epsilon": 1e300}, ng.BudgetError, "smaller epsilon"),
    ],
)
def test_what_cannot_be_counted_is_refused_for_free(book, changes, error, words):
    with pytest.raises(error, match=words):
        book.charge(replace(card_of(1), **changes))
    assert not book.read().charges


@pytest.mark.parametrize(("epsilon", "aside"), [(1, 2.5e-7), (4, 1e-8)])
def test_a_first_private_choice_of_items_sets_delta_aside(book, epsilon, aside):
    state = book.charge(ng.release(TABLE, ng.Totals(epsilon=epsilon, delta=1e-6)).card)
    assert float(state.threshold_delta) == aside and book.read() == state


def test_no_delta_is_set_aside_once_an_answer_was_seen(book):
    book.charge(card := card_of(1))
    with pytest.raises(ng.InputError, match="started with threshold_delta"):
        book.charge(replace(card, parameters={"threshold_delta": 1e-8}))


def test_addition_counts_a_private_choice_of_items(tmp_path):
    book = ng.Ledger.create(tmp_path / "b.json", epsilon=4, delta=1e-6)
    assert book.charge(replace(card_of(1), parameters={"threshold_delta": 5e-7})).spent.epsilon == 1


@pytest.mark.parametrize(
    "damage",
    [
        lambda record: record.pop("accounting"),
        lambda record: record.update(accounting="renyi"),
        lambda record: record.update(version=1),
        lambda record: record["budget"].update(epsilon="0.5"),
        lambda record: record["budget"].update(delta="0"),
        lambda record: record["charges"][0].pop("mu_squared"),
        lambda record: record["charges"][0].update(label=7),
        *(
            lambda record, cost=cost: record["charges"][0].update(mu_squared=cost)
            for cost in ("0.001", "0", "-1", "NaN", "many", None)
        ),
    ],
)
def test_a_damaged_gaussian_ledger_is_refused(book, damage):
    book.charge(card_of(1))
    damage(record := json.loads(book.path.read_text()))
    book.path.write_text(json.dumps(record))
    with pytest.raises(ng.InputError, match="damaged"):
        book.read()


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--accounting gaussian", "--delta above 0"),
        ("--delta 1e-6 --threshold-delta 1e-7", "only to --accounting gaussian"),
        ("--accounting gaussian --delta 1e-6 --threshold-delta 1e-6", "half of delta"),
    ],
)
def test_gaussian_accounting_needs_a_delta_for_its_noise(netgame, flags, words):
    refused = netgame("ledger", "init", "b.json", "--epsilon", 1, *flags.split())
    assert refused.code == 2 and words in refused.err
    assert not Path("b.json").exists()


@pytest.mark.parametrize(("accounting", "fitting"), [("sum", 1), ("gaussian", 2)])
def test_a_dry_run_foretells_what_the_ledger_then_shows(netgame, accounting, fitting):
    Path("t.csv").write_text("user,item,value\na,x,1\nb,y,2\nc,x,3\n")
    netgame("ledger", "init", "b.json", "--epsilon=1.6", "--delta=1e-6", "--accounting", accounting)
    asked = "release actions t.csv --epsilon 1 --delta 1e-6 --value-min 0 --value-max 3 --dry-run"
    asked += " --ids-are-public --ledger b.json --json --out"

    def foretold(out):
        options = netgame(*shlex.split(asked), out, "--label", f"for Acme, {out}").json["options"]
        return next(one for one in options if (one["unit"], one["noise"]) == ("entry", "gaussian"))

    for number in range(fitting):
        option = foretold(f"out{number}")
        assert netgame(*shlex.split(option["command"])[1:]).code == 0
        shown = netgame("ledger", "show", "b.json", "--json").json
        assert shown["remaining"] == option["ledger_remaining"]
        assert shown["accounting"] == accounting
        assert shown["charges"][-1]["label"] == f"for Acme, out{number}"
    option = foretold("last")
    assert "Nothing was charged" in option["ledger_refusal"]
    assert netgame(*shlex.split(option["command"])[1:]).code == 3
    assert "delta 1e-6  for Acme, out0" in netgame("ledger", "show", "b.json").out
    assert "Acme" not in Path("out0/card.json").read_text()
