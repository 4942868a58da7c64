"""A pre-trained encoder: a graph isomorphism network (GIN) that maps a view to a unit vector."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from netgame.data.graph import GraphLike
from netgame.data.table import Actions
from netgame.device.devices import without_tf32
from netgame.errors import InputError, require_count
from netgame.feedback import Progress
from netgame.io.given import given_graph
from netgame.io.stored import check_stamp, stamp
from netgame.limits import row_blocks
from netgame.models.networks import Array
from netgame.models.pretraining_settings import Architecture
from netgame.models.views import ViewBatch, Walker
from netgame.notebook import Shown, notebook_progress
from netgame.privacy.card import Card

Weights = Mapping[str, Array]

_STORED_SIZES = {  # by the format's version
    1: ("view_size", "width", "rounds"),
    2: ("view_size", "width", "rounds", "eigenvectors"),
}
_CELLS_AT_ONCE = 2**18
_VIEWS_PER_USER = 2
_DEGREE_WIDTH = 16


@dataclass(frozen=True, eq=False, repr=False)
class Encoder(Shown):
    """Maps the ties around any user of any graph to a vector. It holds no ids.

    `pretrain_encoder` and `read_encoder` return one.

    Attributes:
        architecture: Its sizes.
        weights: Its arrays, by name.
        card: How it was trained, and what that protects.

    Examples:
        >>> import networkx as nx
        >>> tiny = ng.Pretraining(method="gcc", steps=3, batch=16, view_size=8, width=8, rounds=1)
        >>> encoder = ng.pretrain_encoder(nx.karate_club_graph(), tiny)
        >>> encoder.embed(nx.path_graph(5)).shape
        (5, 8)
    """

    architecture: Architecture
    weights: Mapping[str, np.ndarray]
    card: Card

    def __post_init__(self) -> None:
        shapes = weight_shapes(self.architecture)
        for name in sorted({*shapes, *self.weights}):
            array = self.weights.get(name)
            fits = array is not None and (array.shape, array.dtype) == (shapes.get(name), "float32")
            if not (fits and np.isfinite(self.weights[name]).all()):
                raise InputError(
                    f"The encoder's array {name!r} is missing, unknown, misshapen or not finite. "
                    "Give the encoder that netgame wrote."
                )

    def __repr__(self) -> str:
        return f"Encoder({self.card!r})"

    @without_tf32()
    def embed(
        self, graph: GraphLike, *, seed: int = 0, progress: Progress = notebook_progress
    ) -> Actions:
        """A row for each user: the mean output for two fresh views, with no tie removed.

        Args:
            graph: Any graph. The rows are computed from its ties, and no card protects those.
            seed: Of the views.
            progress: Called with a task's name, the steps done and the steps in all.

        Returns:
            A table with the graph's users, and the columns z0, z1, ….
        """
        graph, sizes = given_graph(graph), self.architecture
        require_count("seed", seed, 0)
        count = len(graph.users)
        if not count:
            raise InputError("The graph has no users. Give a graph with at least one.")
        walker = Walker(graph, sizes.view_size, np.random.default_rng(seed))
        rows = np.zeros((count, sizes.width))
        cells = sizes.view_size * max(sizes.view_size, sizes.width, sizes.eigenvectors)
        blocks = list(row_blocks(count, cells, _CELLS_AT_ONCE))
        for start, stop in blocks:
            # The last block is filled up, so that one compiled shape serves all.
            centres = np.resize(np.arange(start, stop), blocks[0][1])
            for _ in range(_VIEWS_PER_USER):
                views = ViewBatch.of(walker.views(centres), sizes.eigenvectors, walker.rng)
                outputs = np.asarray(encode(self.weights, views))
                rows[start:stop] += outputs[: stop - start] / _VIEWS_PER_USER
            progress("Embedding", stop, count)
        table = Actions(rows, graph.users, [f"z{column}" for column in range(sizes.width)])
        return table.with_provenance(origin="learned")

    def to_record(self) -> dict[str, Any]:
        """The JSON that is stored beside the weights, in the oldest format that can hold it."""
        sizes = self.architecture
        version = 2 if sizes.eigenvectors else 1
        return stamp(
            "encoder", version, {key: getattr(sizes, key) for key in _STORED_SIZES[version]}
        )

    @classmethod
    def from_record(
        cls, record: Mapping[str, Any], weights: Mapping[str, np.ndarray], card: Card
    ) -> "Encoder":
        """The encoder that `to_record` described.

        Args:
            record: What `to_record` returned.
            weights: The arrays, by name.
            card: The encoder's card.
        """
        keys = _STORED_SIZES[check_stamp(record, "encoder", max(_STORED_SIZES))]
        sizes: list[Any] = [record.get(key) for key in keys]
        return cls(Architecture(*sizes), weights, card)


@jax.jit
def encode(weights: Weights, views: ViewBatch, dropout: Array | None = None) -> jax.Array:
    """The GIN (Xu et al., 2019): B × width unit vectors. `dropout` scales each layer's readout.

    A round is h ← MLP(h + Σ relu(h) over the neighbours). The output adds up a linear readout of
    every round's sum over the users who reach the centre.
    """
    ties, pooled = jnp.float32(views.ties), jnp.float32(views.reached)[:, :, None]
    is_centre = jnp.zeros_like(pooled).at[:, 0].set(1)
    by_degree = weights["degrees"][views.ties.sum(2)]
    state = jnp.concatenate([by_degree, is_centre, views.positions], axis=2)
    readouts = [(pooled * state).sum(1) @ weights["readout0"]]
    for layer in range(1, sum(name.startswith("readout") for name in weights)):
        hidden = _layer(weights, f"inner{layer}", state + ties @ jax.nn.relu(state))
        hidden = _layer(weights, f"outer{layer}", jax.nn.relu(hidden))
        readouts.append((pooled * hidden).sum(1) @ weights[f"readout{layer}"])
        state = jax.nn.relu(hidden)
    stacked = jnp.stack(readouts) if dropout is None else jnp.stack(readouts) * dropout
    output: jax.Array = stacked.sum(0)
    return output * jax.lax.rsqrt((output**2).sum(1, keepdims=True) + 1e-10)


def _layer(weights: Weights, name: str, state: jax.Array) -> jax.Array:
    """A linear map and layer normalisation, which no padding and no other view can affect."""
    matrix = weights[name]
    centred = state @ (matrix - matrix.mean(1, keepdims=True))
    scaled = centred * jax.lax.rsqrt((centred**2).mean(2, keepdims=True) + 1e-5)
    return scaled * weights[f"{name}_gain"] + weights[f"{name}_shift"]


def weight_shapes(architecture: Architecture) -> dict[str, tuple[int, ...]]:
    """The name and shape of every array of an encoder."""
    width, inputs = architecture.width, _DEGREE_WIDTH + 1 + architecture.eigenvectors
    shapes: dict[str, tuple[int, ...]] = {
        "degrees": (architecture.view_size, _DEGREE_WIDTH),
        "readout0": (inputs, width),
    }
    for layer in range(1, architecture.rounds + 1):
        shapes[f"readout{layer}"] = (width, width)
        for name in (f"inner{layer}", f"outer{layer}"):
            shapes |= {name: (inputs, width), f"{name}_gain": (width,), f"{name}_shift": (width,)}
            inputs = width
    return shapes


def initial_weights(architecture: Architecture, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Random matrices, gains of one and shifts of zero."""

    def initial(name: str, shape: tuple[int, ...]) -> np.ndarray:
        if len(shape) == 1:
            return np.full(shape, name.endswith("gain"))
        return rng.normal(0, 1 if name == "degrees" else shape[0] ** -0.5, shape)

    shapes = weight_shapes(architecture)
    return {name: initial(name, shape).astype(np.float32) for name, shape in shapes.items()}
