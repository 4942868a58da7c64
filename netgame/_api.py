"""The names that `import netgame` offers. Each one is a promise to keep it working."""

from netgame.core.actions import Actions
from netgame.core.errors import (
    BudgetError,
    InputError,
    NetgameError,
    TooLargeError,
    UnstableGameError,
)
from netgame.core.graph import Graph
from netgame.core.ranking import RankedTies
from netgame.core.records import Records
from netgame.game.kernels import dense_equilibrium, sparse_equilibrium
from netgame.game.nash import is_nash
from netgame.game.platform import Platform, simulate_platform
from netgame.game.quadratic import QuadraticGame
from netgame.game.simulate import simulate_game
from netgame.game.solve import Equilibrium, solve_game
from netgame.game.spectrum import spectral_radius
from netgame.identify.nonnegative import recover_nonnegative
from netgame.identify.ranges import feasible_ranges
from netgame.identify.recovery import Recovery, recover_weights
from netgame.identify.verdict import Identification, identify_ties
from netgame.identify.witness import find_witness
from netgame.io.graphs import read_graph
from netgame.io.tables import read_actions, read_records
from netgame.io.writers import write_actions, write_graph
from netgame.learn.correlation import Correlation
from netgame.learn.estimator import learn_ties
from netgame.learn.game_fit import GameFit
from netgame.learn.hnl import HNL
from netgame.learn.independent import Independent
from netgame.learn.overlap import AdamicAdar
from netgame.privacy.card import Card
from netgame.privacy.ledger import Ledger
from netgame.privacy.releasing import Release, release
from netgame.privacy.settings import (
    Bounds,
    Direct,
    EdgeRand,
    Indirect,
    LapGraph,
    Mechanism,
    Reassign,
)
from netgame.workflows.game_folder import read_game, write_game
from netgame.workflows.publish import read_card

__all__ = [
    "HNL",
    "Actions",
    "AdamicAdar",
    "Bounds",
    "BudgetError",
    "Card",
    "Correlation",
    "Direct",
    "EdgeRand",
    "Equilibrium",
    "GameFit",
    "Graph",
    "Identification",
    "Independent",
    "Indirect",
    "InputError",
    "LapGraph",
    "Ledger",
    "Mechanism",
    "NetgameError",
    "Platform",
    "QuadraticGame",
    "RankedTies",
    "Reassign",
    "Records",
    "Recovery",
    "Release",
    "TooLargeError",
    "UnstableGameError",
    "dense_equilibrium",
    "feasible_ranges",
    "find_witness",
    "identify_ties",
    "is_nash",
    "learn_ties",
    "read_actions",
    "read_card",
    "read_game",
    "read_graph",
    "read_records",
    "recover_nonnegative",
    "recover_weights",
    "release",
    "simulate_game",
    "simulate_platform",
    "solve_game",
    "sparse_equilibrium",
    "spectral_radius",
    "write_actions",
    "write_game",
    "write_graph",
]
