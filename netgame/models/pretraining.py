"""Privacy-preserving pre-training of an encoder (Xu et al.), its ablations and its baselines.

Contrastive learning makes two views of a user agree, as in GCC. The paper adds an operator that
removes risky ties from every view, and a variance loss. Neither gives a formal guarantee. Of the
baselines, GAL trains against an adversary, and EdgeRand and LapGraph train on an edge-DP release.
"""

from collections.abc import Hashable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from netgame.data.arrays import is_frame
from netgame.data.graph import Graph, GraphLike, as_graph
from netgame.device.devices import without_tf32
from netgame.errors import InputError
from netgame.feedback import Progress, log
from netgame.io.given import given_graph
from netgame.models.encoder import Encoder, Weights, encode, initial_weights
from netgame.models.networks import Array, load_optax
from netgame.models.pretraining_settings import TUNABLE, Pretraining, Recipe
from netgame.models.views import ENVIRONMENTS, ViewBatch, Walker, draw_pairs, from_pairs
from netgame.notebook import notebook_progress
from netgame.options import option, option_name
from netgame.privacy.accounting import check_label
from netgame.privacy.card import Card
from netgame.privacy.ledger import Ledger
from netgame.privacy.release import Terms, drawn_release

_TEMPERATURE = 0.07
_LEAST_RISK = 1e-3  # so that a tie in no triangle can still be drawn
_RATE, _ADVERSARY_RATE = 5e-3, 1e-3
_WARM_UP = 0.1  # of the steps
_DROPOUT = 0.5
_ADVERSARY_WIDTH = 64
_ADVERSARY_WEIGHT = 0.8
_ADVERSARY_WARM_UP = 35 / 155  # of the steps, in which the encoder ignores the adversary
# Two things that an encoder's card lists as not protected.
_EMBEDDINGS = (
    "Embeddings. The card covers the encoder's weights only: rows computed from a graph reveal "
    "that graph's ties, whichever encoder made them."
)
_TUNING = (
    "The encoder's sizes, seed and training settings, if they were chosen by results on the true "
    "graph, such as those of audit-pretraining. Epsilon does not count that choice."
)


class _Batch(NamedTuple):
    centres: np.ndarray
    views: ViewBatch  # two for each centre, then its environments or the adversary's two users
    dropout: np.ndarray
    untied: np.ndarray | None  # whether the adversary's random user is a non-tie of the centre


@without_tf32()
def pretrain_encoder(
    graph: GraphLike,
    settings: Pretraining | None = None,
    *,
    users: Iterable[Hashable] | None = None,
    ids_are_public: bool = False,
    ledger: Ledger | None = None,
    label: str | None = None,
    progress: Progress = notebook_progress,
) -> Encoder:
    """Train an encoder on the ties of `graph`, ignoring their weights.

    Only "edgerand" and "lapgraph" carry a guarantee. They train on a `release` of the graph,
    whose noise has no seed, and only they take `users`, `ids_are_public`, `ledger` and `label`.

    Args:
        graph: The owner's ties.
        settings: The method and sizes. The default is `Pretraining()`.
        users: The public list of user ids.
        ids_are_public: True if the graph's own ids are public.
        ledger: The budget, which is checked before the training and charged after it.
        label: A note for that charge.
        progress: Called with a task's name, the steps done and the steps in all.

    Returns:
        The encoder, with a card that says what it protects.

    Examples:
        >>> tiny = ng.Pretraining(method="gcc", steps=3, batch=16, view_size=8, width=8, rounds=1)
        >>> encoder = ng.pretrain_encoder(friends, tiny)
        >>> encoder.card.formal
        False
    """
    load_optax()  # before any budget is spent
    check_label(label, ledger is not None)
    settings = settings or Pretraining()
    if settings.is_formal:
        terms = Terms(
            settings.mechanism, users, ids_are_public=ids_are_public, ledger=ledger, label=label
        )
        noisy, charge = drawn_release(graph if is_frame(graph) else as_graph(graph), terms)
        # From here on the true graph is out of reach, and all is post-processing.
        graph, card = as_graph(noisy.data), noisy.card.admitting(_TUNING)
    else:
        if users is not None or ids_are_public or ledger is not None:
            raise InputError(
                f"{settings.method} carries no guarantee, so {option_name('users')}, "
                f"{option_name('ids_are_public')} and {option_name('ledger')} do not apply. Leave "
                f"them out, or use {option('method', 'edgerand')} or "
                f"{option('method', 'lapgraph')}."
            )
        graph = given_graph(graph)
        if not graph.tie_count:
            raise InputError("The graph has no ties to learn from. Give a graph with ties.")
        card, charge = _heuristic_card(settings), None
    log.info(f"Pre-training by {settings.method} for {settings.steps:,} steps.")
    weights = _train(graph, settings, progress)
    if charge is not None:  # only now, so that stopping the training costs no budget
        charge()
    card = replace(card, parameters={**card.parameters, **_schedule(settings)})
    return Encoder(settings.architecture, weights, card.admitting(_EMBEDDINGS))


def untrained_encoder(settings: Pretraining) -> Encoder:
    """The encoder that pre-training starts from. It has seen no graph."""
    weights = initial_weights(settings.architecture, np.random.default_rng(settings.seed))
    return Encoder(settings.architecture, weights, _heuristic_card(settings))


def _train(graph: Graph, settings: Pretraining, progress: Progress) -> dict[str, np.ndarray]:
    """Algorithm 1 of Xu et al.'s pre-training paper. Each step runs its five parts on a batch:

    I. graph data augmentation (`Walker.views`), II. the privacy-preserving operator
    (`remove_ties`), III. the GNN model (`encode`), IV. contrastive learning (`contrastive_loss`)
    and V. generalizability learning (`variance_loss`). It then descends L_pretrain + β L_general.
    """
    rng, recipe = np.random.default_rng(settings.seed), settings.recipe
    networks: list[Weights] = [initial_weights(settings.architecture, rng)]
    if recipe.adversary:
        networks.append(initial_adversary(settings.width, rng))
    states = _start(networks)
    walker = Walker(graph, settings.view_size, rng)
    for step in range(settings.steps):
        batch, done = _draw_batch(walker, settings), (step + 0.5) / settings.steps
        rate = _RATE * min(done / _WARM_UP, (1 - done) / (1 - _WARM_UP))
        weight = _ADVERSARY_WEIGHT if done > _ADVERSARY_WARM_UP else 0.0
        jax.block_until_ready(networks)  # drawing overlaps one step, and never runs further ahead
        networks, states = _step(networks, states, batch, rate, weight, recipe)
        progress("Pre-training", step + 1, settings.steps)
    return {name: np.asarray(array) for name, array in networks[0].items()}


def _draw_batch(walker: Walker, settings: Pretraining) -> _Batch:
    rng, recipe, untied = walker.rng, settings.recipe, None
    centres = walker.centres(settings.batch)
    users = [centres, centres]
    if recipe.adversary:
        strangers = rng.integers(len(walker.degrees), size=len(centres))
        untied = ~walker.tied(centres, strangers) & (centres != strangers)
        users += [walker.step(centres), strangers]
    chosen = np.resize(rng.permutation(len(ENVIRONMENTS)), recipe.environments)
    diverse = [walker.views(centres, ENVIRONMENTS[number]) for number in chosen]
    views = np.concatenate([walker.views(np.concatenate(users)), *diverse])
    if recipe.removal:
        views = remove_ties(views, recipe, rng)
    # One mask serves all views. A mask for each drowns their differences, and training collapses.
    kept = rng.random((settings.rounds + 1, 1, settings.width)) >= _DROPOUT
    inputs = ViewBatch.of(views, settings.eigenvectors, rng)
    return _Batch(centres, inputs, kept / np.float32(1 - _DROPOUT), untied)


def remove_ties(views: np.ndarray, recipe: Recipe, rng: np.random.Generator) -> np.ndarray:
    """The privacy-preserving operator: each view loses the ties in R − K.

    The edge-removal candidates R are drawn by p_del, and the edge-keeping candidates K by p_keep.
    """
    size = views.shape[1]
    first, second = np.triu_indices(size, 1)
    pairs, matrices = views[:, first, second], views.astype(np.float32)
    ties, degrees = pairs.sum(1), matrices.sum(2)
    common = (matrices @ matrices)[:, first, second]
    risk, importance = tie_scores(common, degrees[:, first], degrees[:, second])
    removed = draw_pairs(pairs * (risk if recipe.by_risk else 1.0), recipe.removal * ties, rng)
    kept = draw_pairs(pairs * importance, recipe.keeping * ties, rng)
    return from_pairs(pairs & (kept | ~removed), size)


def tie_scores(
    common: np.ndarray, first: np.ndarray, second: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """p_del and p_keep before scaling, from ties' common neighbours and their ends' degrees."""
    return common + _LEAST_RISK, first + second


def _loss(
    networks: list[Weights], batch: _Batch, adversary_weight: float, recipe: Recipe
) -> jax.Array:
    shape = len(batch.views.ties) // len(batch.centres), len(batch.centres)
    groups = jax.tree.map(lambda part: part.reshape(*shape, *part.shape[1:]), batch.views)
    # A group at a time, recomputed for the gradient: memory then does not grow with the groups.
    encode_group = jax.checkpoint(lambda views: encode(networks[0], views, batch.dropout))
    outputs = jax.lax.map(encode_group, groups)
    loss = contrastive_loss(outputs[0], outputs[1], batch.centres)
    if recipe.environments:
        loss += recipe.variance_weight * variance_loss(outputs[2:])
    if recipe.adversary and batch.untied is not None:
        # Gradient reversal: the adversary climbs its gain, and the encoder descends it.
        fixed = jax.lax.stop_gradient(outputs)
        seen = fixed - adversary_weight * (outputs - fixed)
        loss -= adversary_gain(networks[1], recipe.adversary, seen[0], seen[2:], batch.untied)
    return loss


def contrastive_loss(first: Array, second: Array, centres: Array) -> jax.Array:
    """L_pretrain, or InfoNCE: a centre's second view against the other centres' first views."""
    positive = (first * second).sum(1) / _TEMPERATURE
    others = jnp.where(centres[:, None] != centres, first @ first.T / _TEMPERATURE, -jnp.inf)
    return jnp.mean(jax.nn.logsumexp(jnp.column_stack([positive, others]), axis=1) - positive)


def variance_loss(outputs: Array) -> jax.Array:
    """L_general, of K × B × width outputs: the variance of a centre's K distances to their mean."""
    distances = jnp.sqrt(((outputs - outputs.mean(0)) ** 2).sum(2) + 1e-12)
    return distances.var(0).mean()


def initial_adversary(width: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """GAL's adversary: a network of one hidden layer that scores a pair of embeddings."""
    weights = {
        "hidden": rng.normal(0, (2 * width) ** -0.5, (2 * width, _ADVERSARY_WIDTH)),
        "hidden_shift": np.zeros(_ADVERSARY_WIDTH),
        "score": rng.normal(0, _ADVERSARY_WIDTH**-0.5, _ADVERSARY_WIDTH),
        "score_shift": np.zeros(()),
    }
    return {name: array.astype(np.float32) for name, array in weights.items()}


def adversary_gain(
    adversary: Weights, kind: str, own: Array, others: Array, untied: Array
) -> jax.Array:
    """How well the adversary tells a centre's neighbour, others[0], from a random user, others[1].

    The random user counts only where `untied`.
    """
    features = jnp.concatenate([own * others, jnp.abs(own - others)], axis=2)
    hidden = jax.nn.relu(features @ adversary["hidden"] + adversary["hidden_shift"])
    ties, non_ties = hidden @ adversary["score"] + adversary["score_shift"]
    if kind == "total variation":
        ties, non_ties = -jax.nn.softplus(-ties) / 2, jax.nn.softplus(non_ties) / 2
    return jnp.mean(ties) - jnp.sum(non_ties * untied) / jnp.maximum(untied.sum(), 1)


def _optimiser() -> Any:
    optax = load_optax()
    return optax.chain(
        optax.clip_by_global_norm(1.0), optax.add_decayed_weights(1e-4), optax.scale_by_adam()
    )


@jax.jit
def _start(networks: list[Weights]) -> list[Any]:
    return [_optimiser().init(network) for network in networks]


@partial(jax.jit, static_argnames="recipe")
def _step(
    networks: list[Weights],
    states: list[Any],
    batch: _Batch,
    rate: float,
    weight: float,
    recipe: Recipe,
) -> tuple[list[Weights], list[Any]]:
    """One update of the encoder, and of the adversary if `networks` holds one."""
    gradients = jax.grad(_loss)(networks, batch, weight, recipe)
    moved: list[Weights] = []
    after = []
    for network, state, gradient, size in zip(
        networks, states, gradients, (rate, _ADVERSARY_RATE), strict=False
    ):
        direction, state = _optimiser().update(gradient, state, network)
        moved.append({name: network[name] - size * direction[name] for name in network})
        after.append(state)
    if recipe.adversary == "wasserstein":
        moved[1] = {name: jnp.clip(array, -1, 1) for name, array in moved[1].items()}
    return moved, after


def _schedule(settings: Pretraining) -> dict[str, float]:
    """The settings for the card. The seed is left out: it would let anyone replay the views."""
    parts = {name: getattr(settings.recipe, name) for name in TUNABLE}
    return {"steps": settings.steps, "batch": settings.batch} | {
        name: value for name, value in parts.items() if value
    }


def _heuristic_card(settings: Pretraining) -> Card:
    return Card(
        input="graph",
        mechanism=settings.method,
        protects="Nothing for certain: this method carries no formal guarantee.",
        not_protected=("Any tie: training can see every one, and the weights may reveal it.",),
    )
