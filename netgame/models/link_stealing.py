"""Link stealing attacks (LSA) on a model's output, their model-free baselines, and LinkTeller.

He et al. (2021) number their attacks by what the attacker knows beside the output:

    LSA-0   nothing: users with near rows are guessed to be tied      `untrained.py`
    LSA-3   a part of the graph, to train a classifier on             `fit_lsa3`
    LSA-4   that, and a shadow graph with a model of its own          `fit_lsa4`

Every feature of a pair is symmetric in its two users. LinkTeller (Wu et al., 2022) needs more than
the output: it queries the model with changed inputs.
"""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from netgame.data.arrays import as_numpy
from netgame.data.graph import Graph
from netgame.data.ids import as_ids, locate
from netgame.data.table import TableLike, as_actions
from netgame.errors import InputError, require_number
from netgame.feedback import Progress
from netgame.limits import require_memory, row_blocks
from netgame.models.evaluation import LabelledPairs, PairScores, sample_pairs
from netgame.models.networks import fit_classifier
from netgame.notebook import notebook_progress

PairFeatures = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""A row of features for each pair (i[n], j[n])."""

_LOG_OFFSET = 1e-5  # keeps the logarithm of a zero probability finite
_SHADOW_TIES = 10_000
_PAIRS_AT_ONCE = 4096


@dataclass(frozen=True, eq=False)
class Shadow:
    """Another graph that the attacker knows in full, and their own model's output on it."""

    graph: Graph
    outputs: np.ndarray


@dataclass(frozen=True, eq=False)
class Evidence:
    """What the attacker holds: the output, the leaked ties and as many non-ties. No test pair."""

    outputs: np.ndarray  # N × C, in the order of `leaked.users`
    are_posteriors: bool  # else embeddings
    leaked: Graph
    training: LabelledPairs
    validation: LabelledPairs  # its ties are in `leaked` too
    shadow: Shadow | None
    seed: int


def fit_lsa3(evidence: Evidence) -> PairScores:
    """LSA-3: a classifier of two rows, trained on the leaked pairs."""
    rows = evidence.outputs
    return fit_on_pairs(
        lambda i, j: row_features(rows[i], rows[j]), evidence.training, evidence.seed
    )


def fit_lsa4(evidence: Evidence, shadow: Shadow) -> PairScores:
    """LSA-4: a classifier of two rows' distances, trained on the shadow and the leaked pairs."""

    def features(rows: np.ndarray) -> PairFeatures:
        return in_blocks(lambda i, j: distance_features(rows[i], rows[j]))

    pairs = sample_pairs(shadow.graph, _SHADOW_TIES, np.random.default_rng(evidence.seed))
    leaked, target = evidence.training, features(evidence.outputs)
    table = np.vstack([features(shadow.outputs)(pairs.i, pairs.j), target(leaked.i, leaked.j)])
    predict = fit_classifier(table, np.r_[pairs.tied, leaked.tied], seed=evidence.seed)
    return in_blocks(lambda i, j: predict(target(i, j)))


def fit_combined(evidence: Evidence) -> PairScores:
    """LSA-3 with the model-free features too: a leak can add to degrees without beating them."""
    rows = evidence.outputs
    of_rows = row_features if evidence.are_posteriors else distance_features

    def features(i: np.ndarray, j: np.ndarray) -> np.ndarray:
        return np.hstack([structure_features(evidence.leaked, i, j), of_rows(rows[i], rows[j])])

    return fit_on_pairs(features, evidence.training, evidence.seed)


def model_free_scores(known: Graph, training: LabelledPairs, seed: int) -> dict[str, PairScores]:
    """The baselines, which use the known ties alone. What they find is no leak of any model."""
    features = partial(structure_features, known)
    return {
        "degree-product": in_blocks(lambda i, j: features(i, j)[:, 0]),
        "common-neighbours": in_blocks(lambda i, j: features(i, j)[:, 1]),
        "structure": fit_on_pairs(features, training, seed),
    }


def link_teller(
    model: Callable[[np.ndarray], ArrayLike],
    features: TableLike,
    *,
    users: Iterable[Hashable] | None = None,
    delta: float = 0.01,
    progress: Progress = notebook_progress,
) -> Graph:
    """Probe a model for how far each user's features move each other user's output.

    This is LinkTeller (Wu et al., 2022). The influence of v on u is ‖f(X′)ᵤ − f(X)ᵤ‖ / `delta`,
    where X′ is X with v's row scaled by 1 + `delta`.

    Args:
        model: Maps the N × F array of `features` to a row of output for each user. It is called
            twice, then once for each user.
        features: The model's input, a row for each user.
        users: The ids to probe. The default is all.
        delta: A probed user's features are scaled by 1 + `delta`.
        progress: Called with a task's name, the steps done and the steps in all.

    Returns:
        The influence between `users` as a weighted graph, in which ties weigh the most.

    Examples:
        >>> path = np.array([[0, 1, 0], [1, 0, 1], [0, 1, 0]])
        >>> found = ng.link_teller(lambda x: path @ x, np.ones((3, 1)))
        >>> found.to_numpy().round().tolist() == path.tolist()
        True
    """
    require_number("delta", delta, above=0)
    table = as_actions(features)
    ids = table.users if users is None else as_ids(users, "user")
    probed = locate(ids, table.users, "user", "the features")
    require_memory(48.0 * len(ids) ** 2, f"Probing {len(ids):,} users", "Name fewer in users=.")
    inputs = table.to_numpy()

    def ask(row: int, step: float) -> np.ndarray:
        changed = inputs.copy()
        changed[row] = inputs[row] * (1 + step) if inputs[row].any() else step  # zeros do not scale
        answer = np.asarray(as_numpy(model(changed)), np.float64)
        if answer.shape[:1] != (len(inputs),) or not np.isfinite(answer).all():
            raise InputError(
                f"The model returned shape {answer.shape} for {len(inputs):,} users, or NaN. "
                "Make it return a row of finite numbers for each user."
            )
        return answer.reshape(len(inputs), -1)[probed]

    usual = ask(0, 0.0)
    if np.abs(ask(0, 0.0) - usual).max(initial=0) > 1e-6 * np.abs(usual).max(initial=0):
        raise InputError("The model gave two answers to one input. Turn its dropout off.")
    influence = np.zeros((len(ids), len(ids)))
    for place, row in enumerate(probed):
        influence[place] = np.linalg.norm(ask(row, delta) - usual, axis=1) / delta
        progress("Probing the model", place + 1, len(ids))
    np.fill_diagonal(influence, 0)
    graph = Graph((influence + influence.T) / 2, ids, positional=table.positional and users is None)
    return graph.with_provenance(origin="learned")


def row_features(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """LSA-3's features: the operators on the rows themselves, then `distance_features`."""
    return np.column_stack([operators(a, b), distance_features(a, b)])


def distance_features(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """LSA-4's 12 features, whatever the rows' width: 8 distances, 4 operators on entropies."""
    return np.column_stack([distances(a, b), operators(_entropy(a), _entropy(b))])


def distances(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Eight of SciPy's distances between a[n] and b[n]. An undefined one is 0.

    They are cosine, euclidean, correlation, chebyshev, braycurtis, canberra, cityblock and
    sqeuclidean.
    """
    a, b = np.asarray(a, np.float64), np.asarray(b, np.float64)
    gap = np.abs(a - b)
    squared = (gap**2).sum(axis=1)
    columns = [
        _cosine(a, b),
        np.sqrt(squared),
        _cosine(a - a.mean(axis=1, keepdims=True), b - b.mean(axis=1, keepdims=True)),
        gap.max(axis=1),
        _ratio(gap.sum(axis=1), np.abs(a + b).sum(axis=1)),
        _ratio(gap, np.abs(a) + np.abs(b)).sum(axis=1),
        gap.sum(axis=1),
        squared,
    ]
    return np.column_stack(columns)


def operators(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """He et al.'s pairwise operators on each column: average, Hadamard, weighted L1 and L2."""
    return np.column_stack([(a + b) / 2, a * b, np.abs(a - b), (a - b) ** 2])


def structure_features(known: Graph, i: np.ndarray, j: np.ndarray) -> np.ndarray:
    """Seven features of each pair, each as if the pair's own tie were not known.

    Otherwise a classifier learns that a tie's ends have a tie, which no hidden tie shows.
    Columns: degree product, common neighbours, resource allocation, the lower and higher degree,
    and the lower and higher sum of the neighbours' degrees; logarithms, but for the third.
    """
    ties = known.weights.astype(bool).astype(np.float64)
    degree = ties.sum(axis=1)
    own = ties[i, j]
    shared = ties[i].multiply(ties[j])
    around = ties @ degree
    ends = np.sort([degree[i] - own, degree[j] - own], axis=0)
    beyond = np.sort([around[i] - own * degree[j], around[j] - own * degree[i]], axis=0)
    columns = [
        np.log((ends + 1).prod(axis=0)),
        np.log1p(shared.sum(axis=1)),
        shared @ (1 / np.maximum(degree, 1)),
    ]
    return np.column_stack([*columns, *np.log1p(ends), *np.log1p(beyond)])


def fit_on_pairs(features: PairFeatures, training: LabelledPairs, seed: int) -> PairScores:
    """The MLP, trained on these features of the labelled pairs."""
    predict = fit_classifier(in_blocks(features)(training.i, training.j), training.tied, seed=seed)
    return in_blocks(lambda i, j: predict(features(i, j)))


def in_blocks(function: PairFeatures) -> PairFeatures:
    """The same function of pairs, computed a few thousand at a time to bound its memory."""
    return lambda i, j: np.concatenate(
        [function(i[a:b], j[a:b]) for a, b in row_blocks(len(i), 1, _PAIRS_AT_ONCE)]
    )


def _entropy(rows: np.ndarray) -> np.ndarray:
    """Of a posterior, its entropy. Of an embedding, the same sum over its entries' sizes."""
    shares = np.abs(np.asarray(rows, np.float64)) + _LOG_OFFSET
    return np.asarray(-(shares * np.log(shares)).sum(axis=1))


def _cosine(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(a, axis=1) * np.linalg.norm(b, axis=1)
    return _ratio(lengths - (a * b).sum(axis=1), lengths)


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return np.asarray(np.divide(top, bottom, out=np.zeros_like(top), where=bottom > 0))
