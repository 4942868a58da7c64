"""The most that any attacker can do with some releases, as one number.

Of two equally likely neighbouring inputs, the attacker must name the one that was used. The best
share of right answers is (1 + d) / 2, where d is the total variation distance between what the two
inputs release. docs/methods/guarantees.md has the proofs.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy import special

from netgame.privacy.accounting import LedgerState
from netgame.privacy.card import Card

_STEPS = 100_000  # of the grid on which privacy losses are added, each rounded up


def bound_of_releases(cards: Sequence[Card]) -> float:
    """The best share of right answers from formal releases whose settings were fixed in advance."""
    mu_squared, epsilons, deltas = 0.0, [], []
    for card in cards:
        if (mu := card.gaussian_mu) is not None:
            mu_squared += float(mu) ** 2
            deltas.append(card.parameters.get("threshold_delta", 0))
        else:
            epsilons.append(card.epsilon or 0)
            deltas.append(card.delta or 0)
    return _share_right(mu_squared, epsilons, sum(deltas))


def bound_of_budget(state: LedgerState) -> float:
    """The same from all that a ledger can ever allow, however each release is chosen."""
    if state.accounting == "gaussian" or state.adds_gaussians:
        return _share_right(state.most_mu_squared, [], float(state.most_threshold_delta))
    return _share_right(0, [float(state.budget.epsilon)], float(state.budget.delta))


def _share_right(mu_squared: float, epsilons: Sequence[float], delta: float) -> float:
    """For Gaussian noise, a randomised response at each ε, and a chance δ that all is shown."""
    losses, chances = _privacy_losses(epsilons)
    if mu := math.sqrt(mu_squared):
        shift = losses / mu
        below = np.exp(special.log_ndtr(shift - mu / 2) - losses)
        distances = special.ndtr(shift + mu / 2) - below
    else:
        distances = -np.expm1(-np.maximum(losses, 0))
    distance = delta + (1 - delta) * float(chances @ distances)
    return min(1.0, (1 + distance) / 2)


def _privacy_losses(epsilons: Sequence[float]) -> tuple[np.ndarray, np.ndarray]:
    """The values of the randomised responses' summed privacy loss, and their chances."""
    step, steps, chances = sum(epsilons) / _STEPS, np.zeros(1), np.ones(1)
    for epsilon in epsilons:
        moves, odds = (
            np.ceil(np.array([epsilon, -epsilon]) / step),
            special.expit([epsilon, -epsilon]),
        )
        steps, places = np.unique(np.add.outer(steps, moves).ravel(), return_inverse=True)
        chances = np.bincount(places, np.outer(chances, odds).ravel()).astype(float)
    return steps * step, chances
