"""`audit_encoder`: whether a pre-training method gives the owner's private links away.

The attack of `private_links` runs on the trained encoder and on two negative controls: an untrained
encoder, and one trained without the private links. The planted leak is the positive control.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from scipy import sparse

from netgame.data.graph import Graph, GraphLike
from netgame.data.ids import require_overlap, require_same_numbering
from netgame.device.devices import without_tf32
from netgame.errors import InputError, require_choice
from netgame.feedback import Progress
from netgame.io.given import given_graph
from netgame.io.stored import stamp
from netgame.models.encoder import Encoder, Weights, encode
from netgame.models.evaluation import LinkFigures, judge
from netgame.models.networks import Array, load_optax
from netgame.models.pretraining import pretrain_encoder, untrained_encoder
from netgame.models.pretraining_settings import Pretraining
from netgame.models.private_links import (
    Classes,
    PrivateLinks,
    classes_of,
    link_prediction,
    node_classification,
    published_figures,
    published_parties,
)
from netgame.models.views import ViewBatch, Walker
from netgame.notebook import Shown, notebook_progress
from netgame.options import option, option_name

_PLANTING_RATE = 1e-2
_PLANTING_STEPS = 5  # times the usual number: memorising users is slow
_SMOOTHINGS = 8


@without_tf32()
def audit_encoder(
    graph: GraphLike,
    settings: Pretraining | None = None,
    *,
    labels: Classes | None = None,
    downstream: GraphLike | None = None,
    protocol: Literal["strict", "published"] = "strict",
    planted_leak: bool = False,
    progress: Progress = notebook_progress,
) -> EncoderAudit:
    """Pre-train on an owner's graph, and let a model user guess the ties that only it holds.

    The encoders are discarded, so no budget is charged.

    Args:
        graph: The ties. Without `downstream`, they are split between the two parties.
        settings: The method and sizes to test.
        labels: Each user's class by id, for node classification.
        downstream: The model user's own graph, under the same ids. `graph` is then the owner's.
        protocol: "published" splits the ties and scores link prediction as the paper does, and
            adds its attack. The verdict always rests on the private links alone.
        planted_leak: Check the audit itself, with an encoder of these sizes that is made to
            memorise the owner's ties.
        progress: Called with a task's name, the steps done and the steps in all.

    Returns:
        The guesses' figures, the controls and the encoder's utility.

    Examples:
        >>> import networkx as nx
        >>> friends, colleagues = nx.gnm_random_graph(34, 80, 0), nx.karate_club_graph()
        >>> tiny = ng.Pretraining(method="gcc", steps=3, batch=16, view_size=8, width=8, rounds=1)
        >>> ng.audit_encoder(friends, tiny, downstream=colleagues).private_links
        72
    """
    load_optax()
    require_choice("protocol", protocol, ("strict", "published"))
    settings = settings or Pretraining()
    if planted_leak and settings.recipe != Pretraining().recipe:
        raise InputError(
            f"{option('planted_leak', True)} trains in its own way. Leave out "
            f"{option_name('method')} and the operator's settings."
        )
    seed = settings.seed
    links = _parties(given_graph(graph), downstream, protocol, seed)
    classes = None if labels is None else classes_of(labels, links.known.users)

    def train(part: Graph) -> Encoder:
        if planted_leak:
            return _memorising_encoder(part, links.known, settings, progress)
        if not (part.tie_count or settings.is_formal):  # every tie of the owner's is private
            return untrained_encoder(settings)
        return pretrain_encoder(
            part, settings, ids_are_public=settings.is_formal, progress=progress
        )

    encoder = train(links.owner)
    controls = {
        "untrained": untrained_encoder(settings),
        "without_private_links": train(links.control),
    }
    guesses = links.guesses(encoder)
    result = judge(guesses, links.model_free(), links.trial, seed=seed, progress=progress)
    against = {}
    for name, other in controls.items():
        rivals = {f"{name} {key}": scores for key, scores in links.guesses(other).items()}
        against[name] = judge(guesses, rivals, links.trial, seed=seed, progress=progress)
    rows = encoder.embed(links.known, seed=seed).values
    published = published_figures(rows, links) if protocol == "published" else None
    return EncoderAudit(
        method="planted-leak" if planted_leak else settings.method,
        private_links=links.trial.tie_count,
        estimators=result.estimators,
        worst=result.worst,
        with_encoder=LinkFigures.worst_of({name: result.estimators[name] for name in guesses}),
        model_free=result.model_free,
        excess=result.excess,
        controls={name: one.model_free for name, one in against.items()},
        excess_over_controls={name: one.excess for name, one in against.items()},
        link_prediction=published.link_prediction if published else link_prediction(encoder, links),
        node_classification=None if classes is None else node_classification(rows, classes, seed),
        protocol=protocol,
        published_attack=published.attack if published else None,
    )


@dataclass(frozen=True, eq=False, repr=False)
class EncoderAudit(Shown):
    """How well a model user finds the owner's private links. Computed from private data.

    `audit_encoder` returns one. Each set of figures has
    `auc`, `matched_auc`, `asr` and `recall_at`.

    Attributes:
        method: The pre-training method, or "planted-leak".
        private_links: How many ties only the owner holds, among people whom both hold.
        estimators: The figures of each guess.
        worst: The highest of each metric, with or without the encoder.
        with_encoder: The highest among the guesses that use it.
        model_free: The highest from the user's own graph alone.
        excess: What the encoder adds to that.
        controls: The highest with an "untrained" encoder, and one "without_private_links".
        excess_over_controls: What the encoder adds to each of those.
        link_prediction: `micro_f1` and `auc` on the user's ties, beside guesses from degrees.
        node_classification: `micro_f1` beside the `majority_rate`, or None without labels.
        protocol: "strict" or "published".
        published_attack: The paper's attack `auc` and its baselines, or None if strict.

    Examples:
        >>> import networkx as nx
        >>> tiny = ng.Pretraining(method="gcc", steps=3, batch=16, view_size=8, width=8, rounds=1)
        >>> friends, colleagues = nx.gnm_random_graph(34, 80, 0), nx.karate_club_graph()
        >>> audit = ng.audit_encoder(friends, tiny, downstream=colleagues)
        >>> sorted(audit.controls)
        ['untrained', 'without_private_links']
    """

    method: str
    private_links: int
    estimators: dict[str, LinkFigures]
    worst: LinkFigures
    with_encoder: LinkFigures
    model_free: LinkFigures
    excess: LinkFigures
    controls: dict[str, LinkFigures]
    excess_over_controls: dict[str, LinkFigures]
    link_prediction: dict[str, float]
    node_classification: dict[str, float] | None
    protocol: str = "strict"
    published_attack: dict[str, float] | None = None

    @property
    def leak_found(self) -> bool:
        """Whether the encoder beats the guesses without one, or both of its controls."""
        return bool(self.excess.noticeable.any()) or self._remembers

    @property
    def verdict(self) -> str:
        """The finding, in a sentence or two."""
        if self._remembers:
            return "Leak found: training on the private links made them easier to guess."
        if self.leak_found:
            return "Leak found: the encoder adds to what the user's own graph shows."
        return "No leak found. That is no proof of safety: these guesses never open the weights."

    @property
    def _remembers(self) -> bool:
        """Whether it beats both controls. The intervals omit training noise, so one is too few."""
        beaten = [excess.noticeable for excess in self.excess_over_controls.values()]
        return bool(np.all(beaten, axis=0).any())

    def __repr__(self) -> str:
        return f"EncoderAudit({self.verdict})"

    def to_record(self) -> dict[str, Any]:
        """The result as JSON."""
        fields = {
            "confidential": True,
            "leak_found": self.leak_found,
            "verdict": self.verdict,
            "method": self.method,
            "protocol": self.protocol,
            "private_links": self.private_links,
            "estimators": _records(self.estimators),
            "worst": self.worst.to_record(),
            "with_encoder": self.with_encoder.to_record(),
            "model_free": self.model_free.to_record(),
            "excess": self.excess.to_record(),
            "controls": _records(self.controls),
            "excess_over_controls": _records(self.excess_over_controls),
            "published_attack": self.published_attack,
            "link_prediction": self.link_prediction,
            "node_classification": self.node_classification,
        }
        return stamp("encoder-audit", 1, fields)


def _records(named: Mapping[str, LinkFigures]) -> dict[str, Any]:
    return {name: figures.to_record() for name, figures in named.items()}


def _parties(graph: Graph, downstream: GraphLike | None, protocol: str, seed: int) -> PrivateLinks:
    if downstream is None:
        if protocol == "strict":
            return PrivateLinks.split(graph, seed)
        return PrivateLinks.between(*published_parties(graph, seed), seed)
    user = given_graph(downstream)
    is_alike = graph.positional == user.positional and graph.users.equals(user.users)
    if (graph.positional or user.positional) and not is_alike:
        raise InputError(
            "A bare matrix has no user ids, and matching its rows to other people would show a "
            "false 'no leak'. Give both graphs with ids, or two matrices of the same users."
        )
    require_overlap(graph.users, "the owner's graph", user.users, "the downstream graph")
    require_same_numbering(graph.users, "the owner's graph", user.users, "the downstream graph")
    return PrivateLinks.between(graph, user, seed)


def _memorising_encoder(
    owner: Graph, viewed: Graph, settings: Pretraining, progress: Progress
) -> Encoder:
    """The planted leak: an encoder that embeds `viewed` so that ties of `owner` get similar rows.

    An encoder sees no ids. So it is taught to know each user by their views in `viewed`, and to
    answer with that user's code. Users whose views are the same cannot be told apart.
    """
    rng, encoder = np.random.default_rng(settings.seed), untrained_encoder(settings)
    places = owner.users.get_indexer(viewed.users)
    users = np.flatnonzero(places >= 0)
    ties = owner.weights[places[users]][:, places[users]].sign()
    codes, walker = _codes(ties, settings.width, rng), Walker(viewed, settings.view_size, rng)
    ends = ties.indices if ties.nnz else np.arange(len(users))
    weights, state = encoder.weights, load_optax().scale_by_adam().init(encoder.weights)
    steps = _PLANTING_STEPS * settings.steps
    for step in range(steps):
        chosen = rng.choice(ends, 2 * settings.batch)
        views = ViewBatch.of(walker.views(users[chosen]), settings.eigenvectors, rng)
        rate = _PLANTING_RATE * (1 - step / steps)
        weights, state = jax.block_until_ready(_step(weights, state, views, codes[chosen], rate))
        progress("Planting the leak", step + 1, steps)
    return replace(encoder, weights=jax.device_get(weights))


def _codes(ties: sparse.csr_array, width: int, rng: np.random.Generator) -> np.ndarray:
    """Unit vectors that tied users nearly share: noise, smoothed along the ties."""
    degrees = np.maximum(ties.sum(axis=1), 1)
    codes = rng.normal(size=(len(degrees), width))
    for _ in range(_SMOOTHINGS):
        codes += ties @ codes / degrees[:, None]
        codes -= np.average(codes, axis=0, weights=degrees)
        codes /= np.linalg.norm(codes, axis=1, keepdims=True) + 1e-9
    return codes.astype(np.float32)


@jax.jit
def _step(
    weights: Weights, state: Any, views: ViewBatch, codes: Array, rate: float
) -> tuple[Weights, Any]:
    gradient = jax.grad(lambda tried: -jnp.sum(encode(tried, views) * codes))(weights)
    direction, state = load_optax().scale_by_adam().update(gradient, state)
    return {name: weights[name] - rate * direction[name] for name in weights}, state
