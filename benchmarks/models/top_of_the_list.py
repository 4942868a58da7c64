"""The model audit's best guesses, beside those of a plain dot product over all pairs."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from scipy import sparse, special
from scipy.sparse.linalg import eigsh

import netgame as ng
from benchmarks.measure import Figure

_GRAPHS = (
    "airports/usa-airports.edgelist",
    "twitch/PTBR_edges.csv",
    "communities/chameleon.txt",
    "communities/facebook.txt",
    "arnetminer/dblpv7.mat",
    "lastfm_asia/lastfm_asia_edges.csv",
)
_LENGTHS = (100, 1000)


def run(data: Path | None) -> Iterator[Figure]:
    if data is None:
        return
    for file in _GRAPHS:
        ties = ng.read_graph(data / file).weights.astype(bool).astype(float)
        for kind, given in outputs(ties).items():
            audit = _without_training(ties, given)
            plain = dot_product_precision(next(iter(given.values())), ties)
            for length in _LENGTHS:
                title = f"{Path(file).stem}, {kind}: precision of the top {length}"
                found = audit.output_alone.precision_at[length]
                yield Figure(title, round(found, 6), at_least=round(plain[length], 6))


def outputs(ties: sparse.csr_array) -> dict[str, dict[str, np.ndarray]]:
    """Embeddings and posteriors of several kinds, as keywords of `audit_model`."""
    random, users = np.random.default_rng(0), ties.shape[0]
    values, vectors = eigsh(ties, 32, which="LA", v0=np.ones(users))
    scale = sparse.diags_array((ties.sum(axis=1) + 1) ** -0.5)
    smoothing = scale @ (ties + sparse.eye_array(users)) @ scale
    hidden = np.maximum(smoothing @ random.normal(size=(users, 64)), 0)
    logits = 10 * smoothing @ (smoothing @ random.normal(size=(users, 8)))
    return {
        "spectral embeddings": {"embeddings": vectors * np.sqrt(values)},
        "an untrained GCN's embeddings": {"embeddings": smoothing @ hidden},
        "posteriors": {"posteriors": special.softmax(logits, axis=1)},
        "predicted classes": {"posteriors": np.eye(8)[logits.argmax(axis=1)]},
    }


def dot_product_precision(rows: np.ndarray, ties: sparse.csr_array) -> dict[int, float]:
    """By brute force. Pairs with equal scores share the last places."""
    upper = ~np.tri(len(rows), dtype=bool)
    scores, is_tie = (rows @ rows.T)[upper], ties.astype(bool).toarray()[upper]
    best, precisions = np.sort(scores)[::-1], {}
    for length in _LENGTHS:
        above, level = is_tie[scores > best[length - 1]], is_tie[scores == best[length - 1]]
        precisions[length] = (above.sum() + (length - len(above)) * level.mean()) / length
    return precisions


def _without_training(ties: sparse.csr_array, given: dict[str, Any]) -> ng.ModelAudit:
    """The trained methods and the intervals take the time, and could only add to the worst case."""
    blind = {"blind": lambda i, j: np.zeros(len(i))}
    with (
        mock.patch("netgame.models.link_audit._fit_methods", return_value=({}, blind)),
        mock.patch("netgame.models.evaluation._RESAMPLES", 2),
    ):
        return ng.audit_model(ties, **given)
