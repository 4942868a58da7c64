"""Fitting the game to a known network: β, and the benefits that it implies."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse, special

from netgame.data.graph import DirectedGraph, GraphLike, named_like, network_to_fit
from netgame.data.table import Actions, TableLike, as_actions
from netgame.errors import InputError, require_choice, require_number
from netgame.feedback import log
from netgame.game.game import QuadraticGame, peer_weights
from netgame.game.peers import likelihood, moments
from netgame.game.peers.conditions import (
    cluster_warnings,
    contextual_fault,
    covariate_warnings,
    require_identified,
    separate_groups,
)
from netgame.game.peers.design import (
    EFFECTS,
    NORMAL_95,
    Design,
    Estimates,
    Groups,
    as_groups,
    rows_of,
    user_means,
)
from netgame.game.peers.multiplier import Multiplier
from netgame.game.peers.two_stage import TWO_STAGES, WEAK_BELOW, has_dense_groups, two_stage
from netgame.notebook import Shown
from netgame.options import option, option_name

METHODS = ("gmm", "ml", "2sls")
HOMOPHILY = (
    "Homophily looks like a peer effect: if friends were alike to begin with, or share their "
    "surroundings, beta measures that too."
)
_CIRCULAR = (
    "The graph was learned from behaviour, so the estimate is circular, and has no interval or "
    "p-value: its ties were picked because those users act alike or unalike, and a peer effect "
    "appears even where there is none. Use ties that were observed, in a file or frame without "
    "the score, frequency or learned column that marks learned ones."
)
_EFFECT_KINDS = ("direct", "indirect", "total")
_MOSTLY_ABSENT = 0.75  # of the cells, as in a table of ratings


def estimate_peer_effect(
    actions: TableLike,
    graph: "GraphLike | DirectedGraph",
    *,
    covariates: "TableLike | None" = None,
    effects: str | None = None,
    row_normalised: bool = False,
    transform: str = "none",
    noise: float = 0.0,
    directed: bool = False,
    method: str | None = None,
    groups: Any = None,
    contextual: bool = False,
    cluster: bool = False,
    equal_variance: bool = False,
) -> "PeerEffect":
    """Estimate the peer effect β from actions and the network on which they were played.

    The model is a = βGa + Xγ + GXθ + effects + errors. The arguments are those of `fit_game`, the
    public function, which also reads frames and releases.
    """
    require_number("noise", noise, least=0)
    require_choice("effects", effects or "none", tuple(EFFECTS))
    require_choice("method", method or "ml", METHODS)
    has_covariates = covariates is not None
    if noise and (has_covariates or cluster or transform != "none"):
        raise InputError(
            "A release's noise can be allowed for only on the scale that it was added on, and "
            f"without covariates or clusters. Leave out {option('transform')}, "
            f"{option('covariates')} and {option('cluster', True)}."
        )
    _check_model(method, effects, has_covariates, contextual, cluster, equal_variance)
    given = as_actions(actions)
    network, is_standardised = network_to_fit(graph, directed)
    table, learned = given.transformed(transform), network.provenance.origin == "learned"
    unit = QuadraticGame(  # the game at β = 1, which holds the actions as its benefits
        named_like(given, network),
        table,
        1.0,
        origin="learned" if learned else "fitted",
        transform=table.transform,
        row_normalised=row_normalised or is_standardised,
    )
    table = unit.benefits
    if not unit.graph.tie_count:
        raise InputError(
            "The graph has no ties among the table's users, so there is no peer effect to "
            "estimate. Check that both use the same ids."
        )
    weights, radius = peer_weights(unit), unit.spectral_radius
    limit = 1 / radius if radius else np.inf

    absent = 1 - given.entries / (given.shape[0] * given.shape[1])
    if absent > _MOSTLY_ABSENT and given.shape[1] > 1 and covariates is None:
        log.info(
            f"{absent:.1%} of the cells are absent, and are fitted as actions of zero. So beta "
            "reflects whether friends have the same items, and not only how alike their values are."
        )
    warnings = [_CIRCULAR] if learned else []
    members = None if groups is None else as_groups(groups, given, table.users)
    if members is None and not learned and (parts := separate_groups(weights)):
        separate = f"The network is {parts.clusters:,} separate groups"
        if effects is None:
            log.info(f"{separate}, so each gets a fixed effect. They share one beta.")
            members = parts
        else:
            warnings.append(
                f"{separate}. The effects asked for give them no means of their own, so whatever "
                "a group shares, such as a teacher, passes for a peer effect. Leave out "
                f"{option('effects')}, or give {option('groups')}."
            )
    if cluster and not members:
        raise InputError(f"Errors are clustered by group. Give {option('groups')}.")
    effects = effects or _usual_effects(table.shape[1], has_covariates)
    if members or has_covariates or effects in ("item", "both") or table.shape[1] == 1:
        require_identified(weights, members or Groups.single(table.shape[0]))

    names, multiplier = [], None
    if covariates is not None:
        traits = rows_of(table.users, named_like(given, as_actions(covariates)), "the covariates")
        design = Design(user_means(table), weights, traits, members, contextual)
        errors = "classical" if equal_variance else "robust"
        found, multiplier = _with_covariates(
            unit, design, method, "clustered" if cluster else errors
        )
        names = design.names
        warnings += covariate_warnings(design, found)
    else:
        method = "ml" if equal_variance else method
        found = _without_covariates(unit, method, effects, members, cluster=cluster, noise=noise)
    if members and cluster:
        warnings += cluster_warnings(
            weights, members, len(found.values), found.method == TWO_STAGES
        )
    if learned:
        found = replace(found, covariance=np.full_like(found.covariance, np.nan), errors="none")

    beta, error = float(found.values[0]), float(np.sqrt(abs(found.covariance[0, 0])))
    if _is_at_edge(beta, limit):
        multiplier = None
    elif has_covariates and multiplier is None:
        multiplier = Multiplier(weights, beta, abs(beta) * radius, None)
    usable = float(np.clip(beta, -likelihood.EDGE * limit, likelihood.EDGE * limit))
    fit = PeerEffect(
        beta,
        error,
        found.method,
        effects,
        found.least_squares,
        limit,
        replace(unit, beta=usable, benefits=_implied_benefits(table, weights, usable)),
        _coefficient_table(found, names, contextual, multiplier),
        found.first_stage_f,
        found.errors,
        members.clusters if members else None,
        circular=learned,
    )
    fit = replace(fit, warnings=(*warnings, *_size_warnings(fit)))
    for warning in fit.warnings:
        log.warning(warning)
    return fit


@dataclass(frozen=True, eq=False, repr=False)
class PeerEffect(Shown):
    """An estimate of β, and the game that has the actions as its equilibrium.

    Attributes:
        beta: The estimate.
        standard_error: Its standard error; NaN if the estimate is `circular`.
        method: "method of moments", "quasi-likelihood", "maximum likelihood" or "two-stage least
            squares".
        effects: Who had a mean of their own: each "user", each "item", "both" or "none".
        least_squares: The plain regression on friends' actions, which is biased.
        stable_below: The bound on |β| of a stable game.
        game: The fitted game, whose β is pulled inside that bound if need be.
        table: Every term, with kind, term, estimate, standard_error, z, p_value, low and high.
        first_stage_f: The strength of the instruments, if two stages were tried.
        errors: The kind of standard errors: "classical", "robust", "clustered" (by group),
            "clustered by user" or "clustered by game"; "none" if the estimate is `circular`.
        groups: How many groups of two users or more have an effect of their own.
        warnings: What puts the estimate in doubt.
        circular: Whether the graph was learned from behaviour, so that there is no interval.

    Examples:
        >>> ng.is_nash(ng.fit_game(actions, game.graph).game, actions)
        True
    """

    beta: float
    standard_error: float
    method: str
    effects: str
    least_squares: float
    stable_below: float
    game: QuadraticGame
    table: pd.DataFrame
    first_stage_f: float | None = None
    errors: str = "classical"
    groups: int | None = None
    warnings: tuple[str, ...] = ()
    circular: bool = False

    @property
    def covariates(self) -> pd.DataFrame | None:
        """Each covariate, with its own coefficient and standard_error."""
        own = self.table[self.table.kind == "own"].reset_index(drop=True)
        own = own.rename(columns={"term": "covariate", "estimate": "coefficient"})
        return own[["covariate", "coefficient", "standard_error"]] if len(own) else None

    @property
    def interval(self) -> tuple[float, float]:
        """A 95% interval for β. Its ends are NaN if the estimate is `circular`."""
        reach = NORMAL_95 * self.standard_error
        return self.beta - reach, self.beta + reach

    @property
    def at_edge(self) -> bool:
        """Whether the estimate is at or past the edge of stability, where the interval is void."""
        return _is_at_edge(self.beta, self.stable_below)

    def describe(self) -> str:
        """The estimate, its interval, and the method and effects behind them, in one sentence."""
        interval = "95% interval {:.4g} to {:.4g}".format(*self.interval)
        if self.circular:
            interval = "no interval, since the graph was learned from behaviour"
        elif self.at_edge:
            interval = "at the edge of stability"
        effects = EFFECTS[self.effects]
        if self.groups:
            effects += f", and a fixed effect for each of {self.groups:,} groups"
        return f"beta = {self.beta:.4g} ({interval}), by {self.method}, with {effects}."

    def summary(self) -> dict[str, Any]:
        """The estimate as plain values."""
        keys = ["beta", "interval", "standard_error", "method", "effects", "least_squares"]
        keys += ["stable_below", "at_edge", "first_stage_f", "errors", "groups", "warnings"]
        covariates = None if self.covariates is None else self.covariates.to_dict("records")
        return {key: getattr(self, key) for key in keys} | {
            "interval": None if self.circular else self.interval,
            "circular": self.circular,
            "covariates": covariates,
            "table": self.table.to_dict("records"),
            "caution": HOMOPHILY,
        }

    def __repr__(self) -> str:
        if self.circular:
            return f"PeerEffect(beta={self.beta:.4g}, circular=True)"
        return "PeerEffect(beta={:.4g}, interval=({:.4g}, {:.4g}))".format(
            self.beta, *self.interval
        )


def _check_model(
    method: str | None,
    effects: str | None,
    has_covariates: bool,
    contextual: bool,
    cluster: bool,
    equal_variance: bool,
) -> None:
    """Refuse settings that do not go together."""
    if has_covariates and effects in ("user", "both"):
        raise InputError(
            "User effects would absorb the covariates, which are the same in every game. Use "
            f"{option('effects', 'item')}, or leave out {option('covariates')}."
        )
    if method == "2sls" and not has_covariates:
        raise InputError(f"Two stages need instruments. Give {option('covariates')}.")
    if method == "gmm" and (has_covariates or equal_variance):
        raise InputError(
            "The method of moments takes no covariates, and lets variances differ. Leave out "
            f"{option('method')}."
        )
    if contextual and not has_covariates:
        raise InputError(f"Contextual effects need covariates. Give {option('covariates')}.")
    if cluster and equal_variance:
        raise InputError(
            f"Give only one of {option('cluster', True)} and {option('equal_variance', True)}."
        )


def _usual_effects(items: int, has_covariates: bool) -> str:
    """All that the table can bear. User effects would absorb covariates, or a single item."""
    if items == 1:
        return "none"
    return "item" if has_covariates else "both"


def _without_covariates(
    unit: QuadraticGame,
    method: str | None,
    effects: str,
    groups: Groups | None,
    *,
    cluster: bool,
    noise: float,
) -> Estimates:
    """By moments where there are several games with means of their own, else by the likelihood."""
    items, weights = unit.benefits.shape[1], peer_weights(unit)
    if noise and items < likelihood.LEAST_CLUSTERS:
        raise InputError(
            f"An interval that allows for noise needs {likelihood.LEAST_CLUSTERS} games or more, "
            f"and there are {items}. Ask for a release with more."
        )
    suits = items > 1 and (groups is not None or effects in ("item", "both"))
    if method == "gmm" and not suits:
        raise InputError(
            "The method of moments needs several items, each with a mean of its own. Leave out "
            f"{option('method')}."
        )
    if suits and method != "ml":
        if found := moments.estimate(unit.benefits, weights, effects, groups, cluster, noise):
            return found
        if method == "gmm":
            raise InputError(
                "The method of moments has no solution here, as where groups are cliques or the "
                f"game is nearly unstable. Leave out {option('method')}."
            )
    if noise and groups:
        raise InputError(
            "The likelihood cannot allow for a release's noise beside group effects. Ask the "
            "owner for the estimate."
        )
    return likelihood.estimate(unit, effects, groups, cluster, noise)


def _with_covariates(
    unit: QuadraticGame, design: Design, method: str | None, errors: str
) -> tuple[Estimates, Multiplier | None]:
    """By two stages where their instruments are strong, else by the likelihood.

    `errors` are those of `two_stage`. The likelihood also gives the multiplier at its estimate.
    """
    fault = contextual_fault(design.weights, design.groups) if design.contextual else None
    if fault and method == "2sls":
        raise InputError(
            f"Beta is not identified beside contextual effects: {fault} Leave out "
            f"{option('contextual', True)}, or give a network in which friends' friends are not "
            "all friends."
        )
    strength = None
    if method == "2sls" or not (method or fault or has_dense_groups(design)):
        if staged := two_stage(design, errors):
            strength = staged.first_stage_f or 0.0
            if method or strength >= WEAK_BELOW:
                return staged, None
        elif method:
            raise InputError(
                "Friends' covariates say nothing about friends' actions beyond a user's own, so "
                f"they are no instrument. Leave out {option('method')}."
            )
    found, multiplier = likelihood.estimate_with_covariates(design, unit, errors == "clustered")
    return replace(found, first_stage_f=strength), multiplier


def _is_at_edge(beta: float, limit: float) -> bool:
    return abs(beta) >= (likelihood.EDGE - 1e-6) * limit


def _size_warnings(fit: PeerEffect) -> Iterator[str]:
    if fit.groups and NORMAL_95 * fit.standard_error > fit.stable_below / 2:
        yield (
            "Beside group effects beta is weakly identified, as where cliques are large or alike "
            "in size (Lee 2007): its interval spans over half of the stable range."
        )
    if fit.at_edge:
        yield (
            f"The estimate {fit.beta:.4g} is at or past the edge of stability (|beta| < "
            f"{fit.stable_below:.4g}): no stable game has that beta, and the interval is "
            f"void. The saved game uses {fit.game.beta:.4g}. Try {option('row_normalise', True)}, "
            f"or a {option_name('transform')}."
        )


def _implied_benefits(table: Actions, weights: sparse.csr_array, beta: float) -> Actions:
    """(I − βG)A, sparse where the table is."""
    values = table.values if table.is_sparse and table.fill == 0 else table.to_numpy()
    return replace(table, values=values - beta * (weights @ values), fill=0.0, transform="none")


def _coefficient_table(
    found: Estimates, names: Sequence[str], contextual: bool, multiplier: Multiplier | None
) -> pd.DataFrame:
    """A row for each coefficient and, given `multiplier`, for each covariate's effects."""
    labels = [("peer", "beta")]
    labels += [("own", name) for name in names]
    if contextual:
        labels += [("contextual", name) for name in names]
    labels += [("constant", "constant")] * (len(found.values) - len(labels))
    values, gradients = list(found.values), list(np.eye(len(labels)))
    if multiplier is not None:
        for place, name in enumerate(names):
            friends = 1 + len(names) + place if contextual else None
            direct, total = (
                _effect(found.values, 1 + place, friends, *sums)
                for sums in (multiplier.direct, multiplier.total)
            )
            for kind, effect in zip(_EFFECT_KINDS, (direct, total - direct, total), strict=True):
                labels.append((kind, name))
                values.append(effect[0])
                gradients.append(effect[1:])
    table = pd.DataFrame(labels, columns=["kind", "term"]).assign(estimate=values)
    with np.errstate(divide="ignore", invalid="ignore"):
        errors = np.sqrt(np.einsum("ri,ij,rj->r", gradients, found.covariance, gradients))
        z = np.array(values) / errors
    return table.assign(
        standard_error=errors,
        z=z,
        p_value=2 * special.ndtr(-np.abs(z)),
        low=values - NORMAL_95 * errors,
        high=values + NORMAL_95 * errors,
    )


def _effect(
    values: np.ndarray, own: int, friends: int | None, mean: float, slope: float
) -> np.ndarray:
    """An average over (I − βG)⁻¹(γI + θG) = γI + (βγ + θ)H, and then its gradient.

    `mean` is that average over H, and `slope` its derivative in β (LeSage and Pace 2009).
    """
    beta, gamma = values[0], values[own]
    passed_on, gradient = beta * gamma + (values[friends] if friends else 0), np.zeros(len(values))
    gradient[0], gradient[own] = gamma * mean + passed_on * slope, 1 + beta * mean
    if friends:
        gradient[friends] = mean
    return np.asarray(np.r_[gamma + passed_on * mean, gradient])
