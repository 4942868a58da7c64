"""A table of records is fitted without its absent cells, and gives what the full table gives."""

import numpy as np
import pytest
from scipy import sparse

import netgame as ng
from netgame.game.peers import design


@pytest.fixture(autouse=True)
def sparse_blocks(monkeypatch):
    monkeypatch.setattr(design, "_SPARSE_STEP", 0)
    monkeypatch.setattr(design, "_REACHED_AT_ONCE", 30_000)


@pytest.mark.parametrize("transform", ["none", "log"])
@pytest.mark.parametrize("effects", ["none", "user", "item", "both"])
def test_sparse_blocks_give_the_dense_estimate(effects, transform):
    site = ng.simulate_platform(80, 200, reviews=8, seed=0)
    full = ng.Actions(site.actions.to_numpy(), site.actions.users)
    found, expected = (
        ng.fit_game(table, site.graph, effects=effects, transform=transform)
        for table in (site.actions, full)
    )
    for name in ("beta", "standard_error", "least_squares"):
        assert getattr(found, name) == pytest.approx(getattr(expected, name), rel=1e-5)


def test_a_fit_says_when_it_takes_most_cells_for_zeros(caplog):
    caplog.set_level("INFO", logger="netgame")
    game = ng.simulate_game(30, 10, benefits="independent", seed=0)
    ng.fit_game(ng.solve_game(game).actions, game.graph)
    assert "cells are absent" not in caplog.text
    site = ng.simulate_platform(80, 200, reviews=8, seed=0)
    ng.fit_game(site.actions, site.graph)
    assert f"{(site.actions.to_numpy() == 0).mean():.1%} of the cells are absent" in caplog.text


def test_rounding_does_not_pass_for_variation():
    graph = ng.simulate_platform(80, 200, reviews=8, seed=0).graph
    same = sparse.csr_array(np.tile(np.arange(50) % 7 * (np.arange(50) < 9) / 3, (80, 1)))
    with pytest.raises(ng.InputError, match="no variation is left"):
        ng.fit_game(ng.Actions(same, graph.users), graph)
