"""The two ways to read an audit: by the paper's estimators alone, or by all that ran."""

import numpy as np

from yelp.experiments import PAPERS_JUDGES
from yelp.store import Result

PAPERS_WAY, NOISE_AWARE = "paper's way", "noise-aware"
WAYS = (PAPERS_WAY, NOISE_AWARE)


def strongest(audit: Result, way: str, metric: str) -> tuple[str, float]:
    """The estimator that does best on a metric, and its value."""
    values = {name: audit["estimators"][name][metric] for name in _judges(audit, way)}
    return max(values.items(), key=lambda pair: pair[1])


def precision_curve(audit: Result, way: str) -> tuple[np.ndarray, np.ndarray]:
    """List lengths, and the best precision at each."""
    curves = audit["curves"]
    best = np.max([curves["precision"][name] for name in _judges(audit, way)], axis=0)
    return np.array(curves["guesses"], dtype=int), best


def _judges(audit: Result, way: str) -> tuple[str, ...]:
    return PAPERS_JUDGES if way == PAPERS_WAY else tuple(audit["estimators"])
