"""The model under attack, as a row of output for each user of its graph.

Given posteriors or embeddings are checked and matched to the graph by id. From labels, netgame
trains the two-layer graph convolutional network (GCN) that the link stealing papers attack.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np
import pandas as pd
from scipy import sparse

from netgame.data.arrays import as_numpy
from netgame.data.graph import Graph, GraphLike
from netgame.data.ids import examples, require_overlap, require_same_numbering
from netgame.data.table import Actions, TableLike, as_actions
from netgame.device.devices import without_tf32
from netgame.errors import InputError
from netgame.feedback import log
from netgame.io.given import given_graph
from netgame.io.parsing import holds_edges_in_columns
from netgame.models.networks import Array, Layers, init_mlp, load_optax, minimised
from netgame.models.untrained import Lookup, Product, untrained_scores
from netgame.options import option_name, spelled

_KINDS = ("posteriors", "embeddings", "labels", "features")
_ROUNDING = 0.05  # how far from 1 published probabilities may add up
_FEWEST_LABELS = 5
_HIDDEN = 16
_EPOCHS = 100
_TRAINING_SHARE = 0.6
_DEGREE_BINS = 8

_Entries = tuple[np.ndarray, np.ndarray, np.ndarray]  # a sparse matrix's rows, columns and values


@dataclass(frozen=True)
class TargetModel:
    """A model, given as its posteriors, as its embeddings, or as labels and perhaps features."""

    posteriors: TableLike | None = None
    embeddings: TableLike | None = None
    labels: TableLike | None = None
    features: TableLike | None = None
    is_shadow: bool = False  # the attacker's own model, whose settings start with "shadow"

    @property
    def given(self) -> list[str]:
        """The kinds of table that are present."""
        return [kind for kind in _KINDS if getattr(self, kind) is not None]

    def setting(self, kind: str) -> str:
        """The flag or the keyword that gives this kind of table."""
        return option_name(f"shadow_{kind}" if self.is_shadow else kind)

    def check(self) -> None:
        """Refuse tables that make no model, or more than one."""
        if self.given not in (["posteriors"], ["embeddings"], ["labels"], ["labels", "features"]):
            posteriors, embeddings, labels, features = map(self.setting, _KINDS)
            raise InputError(
                f"Give exactly one of {posteriors}, {embeddings} and {labels}, and {features} "
                f"only with {labels}."
            )

    def graph_of(self, given: GraphLike) -> Graph:
        """The model's graph. An `edge_index` holds row numbers, if the rows have no ids."""
        edges = as_numpy(given)
        if isinstance(edges, np.ndarray) and edges.ndim == 2 and len(edges) != edges.shape[1]:
            if not holds_edges_in_columns(edges):
                raise InputError(
                    f"The graph has shape {edges.shape}. Give a square matrix, or an edge_index: "
                    "two rows of node numbers from 0. If each row is an edge, transpose it."
                )
            graph = Graph.from_edges(*edges)
        elif not is_edge_index(graph := given_graph(edges)):
            return graph
        kind = self.given[0]
        table = as_actions(_one_hot(self.labels) if kind == "labels" else getattr(self, kind))
        if not table.positional:
            return graph
        if len(unknown := graph.users[~graph.users.isin(table.users)]):
            raise InputError(
                f"The edge_index names the node {unknown[-1]}, and the {self._noun(kind)} have "
                f"{len(table.users):,} rows. Number the nodes from 0, and give a row for each."
            )
        return replace(graph.aligned(table.users), positional=True)

    def outputs(self, graph: Graph, seed: int) -> tuple[np.ndarray, float | None]:
        """(a row for each of the graph's users, the accuracy of a model trained here)."""
        if self.labels is not None:
            features = None
            if self.features is not None:
                table = self._matched(self.features, "features", graph)
                features = table.values if table.fill == 0 else table.to_numpy()
            return train_gcn(graph, self._classes(graph), features, seed)
        if self.embeddings is not None:
            rows = self._matched(self.embeddings, "embeddings", graph).to_numpy()
            # By a power of two, which rounds nothing and so keeps equal scores equal.
            return np.ldexp(rows, -np.frexp(np.abs(rows).max())[1]), None
        rows = self._matched(self.posteriors, "posteriors", graph).to_numpy()
        if rows.shape[1] == 1:  # the probability of one of two classes
            rows = np.hstack([1 - rows, rows])
        if (wrong := (rows.min(axis=1) < 0) | (abs(rows.sum(axis=1) - 1) > _ROUNDING)).any():
            raise InputError(
                f"The {self._noun('posteriors')} of {examples(graph.users[wrong])} are not "
                "probabilities that add up to 1. Remove any other columns; give logits or other "
                f"scores as {self.setting('embeddings')}."
            )
        return rows, None

    def untrained(self, rows: np.ndarray, graph: Graph) -> dict[str, Product | Lookup]:
        """The attacks on `rows`, which `outputs` gave, that need no known tie.

        An output may have a column for each user, as a link predictor's does. Those may be named by
        id, or stand in the order of the rows. Each way is its own attack.
        """
        attacks: dict[str, Product | Lookup] = {**untrained_scores(rows)}
        if self.labels is not None:
            return attacks
        table = as_actions(self.posteriors if self.embeddings is None else self.embeddings)
        if table.shape[1] < rows.shape[1]:  # one probability, to which the other was added
            attacks["inner-product"] = Product(rows[:, 1:], rows[:, 1:])
        ways = {"lookup": table.items.get_indexer(graph.users)}
        if len(table.users) == len(table.items) and not table.users.equals(table.items):
            ways["lookup-by-position"] = table.users.get_indexer(graph.users)
        return attacks | {name: Lookup(rows, way) for name, way in ways.items() if (way >= 0).all()}

    def _noun(self, kind: str) -> str:
        return f"shadow {kind}" if self.is_shadow else kind

    def _matched(self, table: TableLike | None, kind: str, graph: Graph) -> Actions:
        """The table's rows in the order of the graph's users, none of whom may be missing."""
        rows = self._with_ids(table, kind, graph)
        if len(missing := graph.users[~graph.users.isin(rows.users)]):
            raise InputError(
                f"The {self._noun(kind)} have no row for {len(missing):,} of the graph's "
                f"{len(graph.users):,} users: {examples(missing)}. Their ids look like "
                f"{examples(rows.users)}. Give each user a row, under the graph's id."
            )
        return rows.select(graph.users)

    def _with_ids(self, table: TableLike | None, kind: str, graph: Graph) -> Actions:
        """The table, once its ids are known to be the graph's."""
        rows, name = as_actions(table), self._noun(kind)
        # A mismatched shadow only weakens two methods; a mismatched target shows a false "no leak".
        may_be_bare = graph.positional or self.is_shadow
        if rows.positional and not (may_be_bare and rows.users.equals(graph.users)):
            raise InputError(
                f"The {name} are {len(rows.users):,} rows without ids, and the graph has "
                f"{len(graph.users):,} users: {examples(graph.users)}. Give each row its user's id."
            )
        if isinstance(table, pd.DataFrame):
            _refuse_id_column(table, name, graph)
        require_overlap(rows.users, f"the {name}", graph.users, "the graph")
        require_same_numbering(rows.users, f"the {name}", graph.users, "the graph")
        if len(extra := rows.users[~rows.users.isin(graph.users)]):
            log.warning(
                f"Left out {len(extra):,} {name} of ids not in the graph: {examples(extra)}."
            )
        return rows

    def _classes(self, graph: Graph) -> np.ndarray:
        """Each user's class from 0, or -1 for none."""
        known = first_classes(self._with_ids(_one_hot(self.labels), "labels", graph))
        classes, kinds = pd.factorize(known.reindex(graph.users), sort=True)
        count = int((classes >= 0).sum())
        if count < _FEWEST_LABELS or not 2 <= len(kinds) <= count / 2:
            choosing = spelled("--columns USER,LABEL", 'read_node_labels(…, columns="USER,LABEL")')
            raise InputError(
                f"The {self._noun('labels')} put {count:,} users in {len(kinds):,} class(es). Give "
                f"at least two classes, with several users each; {choosing} chooses the column."
            )
        if count < len(classes):
            log.warning(f"{len(classes) - count:,} users have no label; training leaves them out.")
        return np.asarray(classes)


def is_edge_index(graph: Graph) -> bool:
    """Whether the graph was read from an array with a column for each edge."""
    reading = graph.provenance.reading
    return reading is not None and "edges in columns" in reading.guessed


def first_classes(labels: Actions) -> pd.Series:
    """Each labelled user's class, from a table with a column for each. Of several, the first."""
    cells = sparse.csr_array(labels.values)
    return pd.Series(cells.argmax(axis=1), labels.users)[cells.sum(axis=1) > 0]


def _one_hot(labels: Any) -> TableLike:
    """A table with a column for each class, from itself or from a single column of classes."""
    labels = as_numpy(labels)
    if isinstance(labels, Actions) and labels.shape[1] == 1:
        labels = labels.to_numpy() if labels.positional else labels.to_frame()
    if isinstance(labels, Actions) or np.shape(labels)[1:] not in ((), (1,)):
        return labels
    codes = pd.factorize(np.ravel(labels), sort=True)[0]
    rows = np.flatnonzero(codes >= 0)
    cells = sparse.csr_array((np.ones(len(rows)), (rows, codes[rows])), (len(codes), len(codes)))
    return Actions(cells, labels.index if isinstance(labels, pd.Series | pd.DataFrame) else None)


def _refuse_id_column(frame: pd.DataFrame, name: str, graph: Graph) -> None:
    """Row numbers can pass for ids, and each user would then get another's row."""
    if not frame.index.equals(pd.RangeIndex(len(frame))):
        return
    for column, values in frame.select_dtypes("integer").items():
        if values.is_unique and graph.users.isin(values.astype(str)).all():
            raise InputError(
                f"The column {column!r} of the {name} holds the graph's ids. Make it the index."
            )


@without_tf32()
def train_gcn(
    graph: Graph, classes: np.ndarray, features: np.ndarray | sparse.sparray | None, seed: int
) -> tuple[np.ndarray, float]:
    """(every user's posterior, the accuracy on the 40% of labels that training did not see).

    A class of -1 is no label. Without `features`, a user's input is their degree's bin.
    """
    ties = graph.weights.astype(bool).astype(np.float64)
    inputs = sparse.csr_array(_degree_bins(ties) if features is None else features)
    largest = abs(inputs).max(axis=0).toarray().ravel()
    inputs = inputs @ sparse.diags_array(1 / np.where(largest > 0, largest, 1))
    scale = sparse.diags_array((ties.sum(axis=1) + 1) ** -0.5)
    smoothing = scale @ (ties + sparse.eye_array(len(classes))) @ scale
    order = np.random.default_rng(seed).permutation(np.flatnonzero(classes >= 0))
    seen, unseen = np.split(order, [round(_TRAINING_SHARE * len(order))])
    key = jax.random.key(seed)
    start = init_mlp(key, [inputs.shape[1], _HIDDEN, classes.max() + 1])
    fitted = _train_gcn(start, _entries(inputs), _entries(smoothing), classes, seen, key)
    posteriors = np.asarray(fitted, np.float64)
    return posteriors, float(np.mean(posteriors[unseen].argmax(axis=1) == classes[unseen]))


@jax.jit
def _train_gcn(
    start: Layers, inputs: _Entries, smoothing: _Entries, classes: Array, seen: Array, key: Array
) -> jax.Array:
    """The posteriors softmax(Â relu(Â X W₁) W₂), where Â is `smoothing` and X is `inputs`."""
    optax = load_optax()
    optimiser = optax.chain(optax.add_decayed_weights(5e-4), optax.adam(0.01))

    def times(matrix: _Entries, dense: jax.Array) -> jax.Array:
        rows, columns, values = matrix
        return jax.ops.segment_sum(values[:, None] * dense[columns], rows, len(classes))

    def logits(params: Layers, kept: jax.Array | int) -> jax.Array:
        (first, first_bias), (second, second_bias) = params
        hidden = jax.nn.relu(times(smoothing, times(inputs, first)) + first_bias) * kept
        return times(smoothing, hidden @ second) + second_bias

    def loss(params: Layers, epoch: int) -> jax.Array:
        kept = jax.random.bernoulli(jax.random.fold_in(key, epoch), 0.5, (len(classes), _HIDDEN))
        guesses = logits(params, 2 * kept)[seen]
        return optax.softmax_cross_entropy_with_integer_labels(guesses, classes[seen]).mean()

    return jax.nn.softmax(logits(minimised(loss, start, optimiser, _EPOCHS), 1))


def _degree_bins(ties: sparse.csr_array) -> np.ndarray:
    degree = ties.sum(axis=1)
    edges = np.quantile(degree, np.arange(1, _DEGREE_BINS) / _DEGREE_BINS)
    return np.asarray(np.eye(_DEGREE_BINS)[np.searchsorted(edges, degree)])


def _entries(matrix: sparse.sparray) -> _Entries:
    cells = matrix.tocoo()
    return cells.row, cells.col, cells.data.astype(np.float32)
