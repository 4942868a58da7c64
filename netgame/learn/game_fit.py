"""The network and the benefits that `HNL`, `Independent` or `Auto` learned."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, cast

import numpy as np
from scipy import sparse

from netgame.data.graph import Graph
from netgame.data.ranking import ListingScorer, Scorer, top_pairs
from netgame.data.table import Actions
from netgame.errors import require_count
from netgame.feedback import log
from netgame.game.game import QuadraticGame, spectral_radius
from netgame.limits import require_memory

SURE_FROM = 2.0  # standard errors
_STABILISED_RHO = 0.9
_TIES_PER_USER = 2  # so that a user has four, where the table does not say how many


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LearnedGame(ABC):
    """What a fit to every pair and a fit to candidate pairs have in common."""

    actions: Actions  # the table that was fitted, after its transform
    beta: float
    objective: np.ndarray  # at the start and after each round, with the best B for that G
    gap: float  # Frank–Wolfe gap; for the convex variant it bounds objective − optimum
    stopped: str  # "schedule", "converged" or "round limit"
    choice: Any = None  # from `Auto`: the sign and the benefits that it chose, and how surely
    homophilous: bool = True  # of the benefits, unless `choice` says

    @cached_property
    def graph(self) -> Graph:
        """G. Over all pairs its weights sum to the number of users, unless `Auto` was given a β."""
        graph = Graph(self._weights(), self.actions.users, positional=self.actions.positional)
        return graph.with_provenance(origin="learned")

    @cached_property
    def spectral_radius(self) -> float:
        """ρ(βG)."""
        return abs(self.beta) * spectral_radius(self.graph)

    @property
    def is_stable(self) -> bool:
        """Whether the learned game has a unique, stable equilibrium."""
        return self.spectral_radius < 1

    def game(self, ties: int | None = None) -> QuadraticGame:
        """The likeliest ties, with the benefits (I − βG)A that make the table their equilibrium.

        Their weights are scaled up together, so that ρ(βG) stays as it was with every pair. If the
        fit is not stable, β is shrunk to make ρ(βG) = 0.9, with a warning. The game's `assumed`
        has what the table did not settle.

        Args:
            ties: How many to keep: by default as many as the table suggests, or else two a user.
        """
        expected = self.choice and self.choice.expected_ties
        count = math.ceil(expected or _TIES_PER_USER * self.actions.shape[0])
        require_count("game_ties", count := count if ties is None else ties)
        graph, beta = self._likeliest(count), self.beta
        if not self.is_stable:
            beta *= _STABILISED_RHO / self.spectral_radius
            log.warning(
                f"The learned graph is unstable at beta = {self.beta:g} (spectral radius "
                f"{self.spectral_radius:.3g}), so the game uses beta = {beta:.4g}."
            )
        assumed = self._assumed(beta)
        if ties is not None or not expected:
            assumed["ties"] = graph.tie_count
        if self.actions.is_sparse and self.actions.fill == 0:
            table = self.actions.to_scipy().astype(np.float64)
        else:
            table = self._values(copies=3)
        benefits, transform = table - beta * (graph.weights @ table), self.actions.transform
        return QuadraticGame(
            graph,
            self._table(benefits),
            beta,
            origin="learned",
            transform=transform,
            assumed=assumed,
        )

    def summary(self) -> dict[str, Any]:
        """How the fit went, as plain values."""
        return {
            "beta": self.beta,
            "objective": self.objective.tolist(),
            "gap": self.gap,
            "stopped": self.stopped,
            "spectral_radius": self.spectral_radius,
            "stable": self.is_stable,
            "choice": self.choice and self.choice.summary(),
        }

    @abstractmethod
    def _weights(self) -> np.ndarray | sparse.csr_array:
        """G as a matrix."""

    def _likeliest(self, count: int) -> Graph:
        """The ranking's first pairs, with G's largest weights in order and its spectral radius."""
        i, j, _ = top_pairs(cast(Scorer, self), self.actions.users, count)
        weights = np.sort(self.graph.edges()[2])[::-1][: len(i)]
        ends = i[: len(weights)], j[: len(weights)]
        upper = sparse.csr_array((weights, ends), self.graph.weights.shape)
        graph = replace(self.graph, weights=upper + upper.T)
        scale = self.spectral_radius / (abs(self.beta) * spectral_radius(graph))
        return replace(graph, weights=scale * graph.weights)

    def _assumed(self, beta: float) -> dict[str, Any]:
        """Those of β, its sign and the benefit model that the table did not show."""
        assumed = {
            "beta": beta,
            "sign": "complements" if beta > 0 else "substitutes",
            "benefits": "homophilous" if self.homophilous else "independent",
        }
        if (choice := self.choice) is None:
            return assumed
        is_measured = choice.tie_strength is not None and not isinstance(self, ListingScorer)
        is_shown = {
            "beta": choice.sure and is_measured and self.is_stable,
            "sign": choice.sure,
            "benefits": choice.network and (choice.benefits_margin or 0) >= SURE_FROM,
        }
        assumed["benefits"] = choice.benefits
        return {name: value for name, value in assumed.items() if not is_shown[name]}

    def _implied(self, beta: float) -> np.ndarray:
        """(I − βG)A."""
        values = self._values(copies=3)
        return np.asarray(values - beta * (self._weights() @ values))

    def _values(self, copies: int) -> np.ndarray:
        users, items = self.actions.shape
        require_memory(
            8.0 * copies * users * items,
            f"The benefits of {users:,} users for {items:,} items",
            "Keep fewer items, or ask for the ties alone.",
        )
        return self.actions.to_numpy().astype(np.float64, copy=False)

    def _table(self, values: np.ndarray | sparse.csr_array) -> Actions:
        return replace(self.actions, values=values, fill=0.0, transform="none")

    def __repr__(self) -> str:
        users, rounds = self.actions.shape[0], len(self.objective) - 1
        return f"{type(self).__name__}({users:,} users, {rounds} rounds, {self.stopped})"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class GameFit(LearnedGame):
    """A learned game. As a scorer it ranks by log-weight, which orders underflowed pairs too.

    Attributes:
        actions: The table that was fitted, after its transform.
        beta: The peer effect.
        objective: Its value at the start and after each round, with the best B for that G.
        gap: The Frank–Wolfe gap. For `Independent` it bounds the distance from the optimum.
        stopped: "schedule", "converged" or "round limit".
        choice: From `Auto`, the sign and the benefits that it chose, and how surely.
        homophilous: Whether `HNL` fitted it, with tied users' benefits alike.
        log_weights: The logarithm of G, N × N.

    Examples:
        >>> ng.learn_ties(actions, ng.HNL()).fit
        GameFit(12 users, 3 rounds, schedule)
    """

    log_weights: np.ndarray
    best_benefits: Callable[[np.ndarray, np.ndarray], np.ndarray]
    approximate: ClassVar[bool] = False

    def rows(self, start: int, stop: int) -> np.ndarray:
        """The scores of some users against everyone. The diagonal means nothing.

        Args:
            start: The first row, from 0.
            stop: The row after the last.
        """
        return self.log_weights[start:stop]

    def pairs(self, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        """The scores of some pairs.

        Args:
            i: The position of each pair's first user.
            j: That of its second.
        """
        return np.asarray(self.log_weights[i, j])

    def benefits(self) -> Actions:
        """B as the objective has it: (I − βG)A, smoothed or shrunk by θ₂. Computed on request."""
        return self._table(self.best_benefits(self._weights(), self._implied(self.beta)))

    def _weights(self) -> np.ndarray:
        return np.asarray(np.exp(self.log_weights))
