"""The default estimator, which chooses its model from the table.

Sparse records are ranked by `kind_model.py`, with the weights of the kind of platform that
`kinds.py` tells. On a full table it compares the evidence of twelve models (`likelihood.py`),
and the best one ranks the pairs. A large one is tested on a group of its users, and that model is
then fitted on candidate pairs (`pseudolikelihood.py`).
"""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Any, ClassVar

import numpy as np
from scipy.spatial.distance import squareform
from scipy.special import logsumexp

from netgame.errors import InputError, require_choice
from netgame.feedback import Progress, log, quietly
from netgame.learn.candidates import announce
from netgame.learn.censored import SIGN_SURE_FROM, sign_score
from netgame.learn.estimator import Cost, Workspace, fit_estimator
from netgame.learn.features import Features
from netgame.learn.game_fit import SURE_FROM, GameFit, LearnedGame
from netgame.learn.hnl import HNL, Independent
from netgame.learn.hnl_sparse import CandidateFit
from netgame.learn.kind_model import SUBSTITUTES, KindFit, fit_kind
from netgame.learn.kinds import Kind, tell_kind
from netgame.learn.likelihood import Model, Posterior, Sample, fit_model
from netgame.learn.pseudolikelihood import CandidateSample, fit_large
from netgame.learn.registry import KINDS, method_option
from netgame.limits import memory_budget
from netgame.options import option, option_name

Fit = GameFit | CandidateFit | KindFit

_MEETING_KINDS = ("following", "meetings")  # the times speak for these, whatever the values say
_TIMED_KINDS = (*_MEETING_KINDS, "reviews", "logs")
_MODELS = (
    # With independent benefits only βG matters, so the weights take up the size of β.
    *(Model(beta, False, item_effects) for beta in (0, 1, -1) for item_effects in (False, True)),
    *(Model(beta, homophilous=True) for beta in (0.15, 0, -0.12, -0.27, -0.38, -0.5)),
)
# Item effects can pass for complements. They are believed only where they add this much, in nats.
_ITEM_EFFECTS_COST = 5.0
_NETWORK_FROM = 3.0  # nats
_LEAD_FROM = 5.0  # standard errors; heavy-tailed noise reached 4
_EVEN_UP_TO = 0.04  # homophily gives more on a random graph, unless users have dozens of ties
_HANDICAP = 0.8  # nats; what homophily loses on each user of a group that holds none of their ties
_MOST_FACTORS = 10
SIGNS = {"complements": 1.0, "substitutes": -1.0}
_FEWEST_USERS, _FEWEST_GAMES = 5, 8
_GROUP, _LIKELIHOOD_UP_TO = 250, 1000  # users
_EVERY_PAIR_UP_TO = 4000  # users, on records
_BYTES_PER_CELL, _BYTES_PER_PAIR = 80.0, 128.0
_OF_THE_DESCENT = ("theta1", "theta2", "rounds", "steps", "tolerance", "precision")


@dataclass(frozen=True, kw_only=True)
class Auto:
    """Work out from the table how to rank its pairs, and do so.

    On sparse records it tells the kind of platform, and adds up features with that kind's weights.
    They include `HNL`'s score, and times and repeats if there are any. `ties.fit.kind` says which
    kind and why. On a full table it finds the sign of β, the benefit model and the regularisation,
    and `ties.fit.choice` says how sure those are. With any setting of the descent and no `kind`,
    `HNL` or `Independent` alone is fitted, at the sign and the benefits that were chosen.

    Args:
        kind: "following", "meetings", "reviews", "logs", "counts", "ratings", "censored" or
            "general", to override the table.
        sign: "complements" or "substitutes", to override the table.
        benefits: "homophilous" or "independent", likewise.
        beta: The peer effect, whose sign overrides the table's too.
        theta1: θ₁, the penalty on large weights.
        theta2: θ₂, the penalty on the benefits.
        rounds: How many rounds of a G-step and a B-step to take, or their limit under `tolerance`.
        steps: Mirror-descent steps in a round.
        tolerance: Stop once the optimality gap is this share of the objective's fall so far.
        precision: Of the descent: "float32" or "float64".
        transform: "none", "log" for log(A + 1e-3), or "log1p". It is applied to the values first.
        candidates: "on" fits some dozens of likely pairs a user, approximately, and "off" every
            pair. "auto" is "on" where every pair would not fit in memory, above 4,000 users
            on records and 1,000 on a full table, and in a descent wherever it is for `HNL`.

    Examples:
        >>> ng.learn_ties(actions, ng.Auto(sign="complements", rounds=3))
        RankedTies(12 users, by auto)
    """

    kind: str | None = None
    sign: str | None = None
    benefits: str | None = None
    beta: float | None = None
    theta1: float | None = None
    theta2: float | None = None
    rounds: int | None = None
    steps: int | None = None
    tolerance: float | None = None
    precision: str | None = None
    transform: str | None = None
    candidates: str = "auto"
    name: ClassVar[str] = "auto"

    def __post_init__(self) -> None:
        if self.sign is not None:
            require_choice("sign", self.sign, SIGNS)
        if self.benefits is not None:
            require_choice("benefits", self.benefits, ("homophilous", "independent"))
        self._descent(self._sign or 1.0, homophilous=True)  # which checks the rest
        if self.sign is not None and self._sign != SIGNS[self.sign]:
            raise InputError(
                f"A beta of {self.beta:g} is not that of {self.sign}. Leave out "
                f"{option_name('sign')} or {option_name('beta')}."
            )
        if self.kind is not None:
            require_choice("kind", self.kind, KINDS)
            if self._sign == -1 or self.benefits == "independent":
                raise InputError(
                    f"The weights of a kind assume complements and homophilous benefits. Leave out "
                    f"{option_name('kind')}, or the setting that says otherwise."
                )

    def cost(self, shape: tuple[int, int]) -> Cost:
        return self._descent(self._sign or 1.0, homophilous=True).cost(shape)

    def transform_for(self, workspace: Workspace) -> str:
        return HNL(transform=self.transform).transform_for(workspace)

    def fit(self, workspace: Workspace) -> Fit:
        if kind := self._kind(workspace):
            way_out = option_name("sign" if kind.name == SUBSTITUTES else "kind")
            log.info(
                f"Pairs are scored as on a platform of the kind '{kind.name}', because "
                f"{kind.why}. {way_out} overrides that."
            )
            return self._by_kind(workspace, kind)
        users = workspace.shape[0]
        sample, untested = self._sample(workspace)
        tested = sample.close_group(_GROUP) if sample and users > _GROUP else sample
        homophilous = None if self.benefits is None else self.benefits == "homophilous"
        if sample is None or tested is None:
            if homophilous is None:  # homophily and substitutes would cancel
                homophilous = self.sign != "substitutes"
            return self._by_descent(workspace, self._sign or 1.0, homophilous, untested=untested)
        models = ModelComparison(tested, workspace.progress, None if tested is sample else sample)
        by_descent, sign = self._needs_descent(workspace), self._sign or models.evident_sign
        if not models.has_network and (by_descent or users > _LIKELIHOOD_UP_TO):
            sign = sign or 1.0  # as good a guess
            homophilous = models.likely_benefits(sign) if homophilous is None else homophilous
        elif homophilous is None and sign != -1 and models.hides_homophily:
            sign, homophilous = 1.0, True
        best = models.best(sign, homophilous)
        if not by_descent:
            whole = best if tested is sample else self._fitted(workspace, best.model, sample)
            return self._as_game(workspace, whole, models.findings(best))
        if best.model.homophilous and (models.findings(best).get("sign_margin") or 0) <= 0:
            # Homophily alone may explain it. With a negative β the descent would list opposites.
            best = models.best(self._sign or 1.0, True)
        sign, findings = float(np.sign(best.model.beta)), models.findings(best)
        return self._by_descent(workspace, sign, best.model.homophilous, **findings)

    def refit(self, workspace: Workspace, earlier: Fit) -> Fit:
        """A fit to another table, such as a part of this one, by an earlier fit's choice."""
        if isinstance(earlier, KindFit):
            return self._by_kind(workspace, earlier.kind)
        if not isinstance(earlier, LikelihoodFit):
            homophilous = earlier.choice.benefits == "homophilous"
            return self._by_descent(workspace, SIGNS[earlier.choice.sign], homophilous)
        sample = Sample.of(workspace.table(self.transform_for(workspace)).to_numpy())
        if sample is None:
            raise InputError("Most users do not vary in this table. Give more games.")
        return self._as_game(workspace, self._fitted(workspace, earlier.model, sample), {})

    @property
    def _sign(self) -> float | None:
        return SIGNS.get(self.sign or "") if self.beta is None else float(np.sign(self.beta))

    @property
    def _sets_descent(self) -> bool:
        return any(getattr(self, name) is not None for name in _OF_THE_DESCENT)

    def _kind(self, workspace: Workspace) -> Kind | None:
        """The kind of platform, unless the table or the settings call for a game alone."""
        if self.kind is not None:
            if self.kind in _TIMED_KINDS and not workspace.has_times:
                raise InputError(
                    f"The kind '{self.kind}' needs times, and the table has none. Name their "
                    f"column with {option('time')}, or leave out {option_name('kind')}."
                )
            return Kind(self.kind, "it was asked for")
        if self._sets_descent or self.benefits == "independent" or workspace.device == "mesh":
            return None
        if self._sign == -1:
            is_suited = workspace.is_sparse and not self._is_large(workspace)
            return Kind(SUBSTITUTES, "that sign was asked for") if is_suited else None
        if workspace.is_sparse:
            kind = tell_kind(workspace)
            if self._sign is not None or kind.name in _MEETING_KINDS:
                return kind
            return self._substitutes(workspace) or kind
        if workspace.has_times and not Features.of(workspace).is_full:
            kind = tell_kind(workspace)
            return kind if kind.name in _MEETING_KINDS else None
        return None

    def _substitutes(self, workspace: Workspace) -> Kind | None:
        """That kind, if a sparse table clearly shows it and every pair can be fitted."""
        if (margin := -sign_score(Features.of(workspace).timeless)) < SIGN_SURE_FROM:
            return None
        why = f"some users avoid each other's items, by {margin:.0f} standard errors"
        if not self._is_large(workspace):
            return Kind(SUBSTITUTES, why)
        log.warning(
            f"The ranking assumes complements, but {why}. {method_option('censored')} lists those."
        )
        return None

    def _is_large(self, workspace: Workspace) -> bool:
        """Whether only candidate pairs are to be ranked. The features are added up on the host."""
        if self.candidates != "auto":
            return self.candidates == "on"
        users = workspace.shape[0]
        return users > _EVERY_PAIR_UP_TO or _BYTES_PER_PAIR * users**2 > memory_budget()

    def _by_kind(self, workspace: Workspace, kind: Kind) -> KindFit:
        table, findings = Features.of(workspace).timeless, {"untested": _too_sparse(workspace)}
        # For these scores a game on candidates does as well, in a fraction of the time and memory.
        inner = replace(self, candidates="off" if self.candidates == "off" else "on")
        with quietly():
            if kind.name == SUBSTITUTES:
                margin = -sign_score(Features.of(workspace).timeless)
                shown = {"sign_margin": margin, "network": margin >= SIGN_SURE_FROM or None}
                homophilous = self.benefits == "homophilous"
                game = inner._by_descent(table, -1.0, homophilous, **findings, **shown)
            else:
                game = inner._by_descent(table, 1.0, True, **findings)
        return fit_kind(workspace, kind, game, self._is_large(workspace))

    def _sample(self, workspace: Workspace) -> tuple[Sample | None, str]:
        """The table for the likelihood, and what to say if there is none."""
        users, items = workspace.shape
        if users < _FEWEST_USERS or items < _FEWEST_GAMES:
            return None, f"It takes {_FEWEST_USERS} users and {_FEWEST_GAMES} games to tell."
        if workspace.is_sparse:
            return None, _too_sparse(workspace)
        if _BYTES_PER_CELL * users * items > memory_budget():
            return None, "It is too large to test in this much memory."
        table = workspace.table(self.transform_for(workspace))
        return Sample.of(table.to_numpy()), "Most of its users do not vary."

    def _needs_descent(self, workspace: Workspace) -> bool:
        users = workspace.shape[0]
        return (
            self._sets_descent
            or (self.candidates == "on" and users <= _GROUP)
            or (self.candidates == "off" and users > _LIKELIHOOD_UP_TO)
            or workspace.checkpoint is not None
            or workspace.device == "mesh"
        )

    def _fitted(self, workspace: Workspace, model: Model, sample: Sample) -> Posterior:
        users = workspace.shape[0]
        is_large = self.candidates == "on" or users > _LIKELIHOOD_UP_TO
        # Where the two effects cancel, the candidates miss too many ties for one round to find.
        if users <= _GROUP or (model.cancels and not is_large):
            return Posterior.start(model, sample).fitted(workspace.progress)
        found = fit_large(model, sample, workspace.actions.users, not is_large, workspace.progress)
        if is_large:
            announce(self.name, users, found.sample.pair_count)
        return found

    def _descent(self, sign: float, homophilous: bool) -> HNL | Independent:
        usual = HNL() if homophilous else Independent()
        names = (*_OF_THE_DESCENT, "beta", "transform", "candidates")
        given = {name: value for name in names if (value := getattr(self, name)) is not None}
        return type(usual)(**{"beta": sign * usual.beta, **given})

    def _by_descent(
        self, workspace: Workspace, sign: float, homophilous: bool, **findings: Any
    ) -> GameFit | CandidateFit:
        estimator = self._descent(sign, homophilous)
        choice = Choice(estimator.name, *_named(sign, homophilous), **findings)
        return replace(fit_estimator(estimator, workspace).fit, choice=choice)

    def _as_game(
        self, workspace: Workspace, found: Posterior, findings: dict[str, Any]
    ) -> GameFit | CandidateFit:
        """Only βG is learned. G sums to N, as HNL's does, unless `beta` fixes the other factor."""
        model, ties = found.model, found.ties
        logs = ties.log_means + np.log(abs(model.beta))
        total = 2 * np.exp(logsumexp(logs))
        beta = self.beta or float(np.sign(model.beta) * total / workspace.shape[0])
        logs -= np.log(abs(beta))
        choice = Choice(
            "likelihood",
            *_named(model.beta, model.homophilous),
            expected_ties=float(ties.chances.sum()),
            tie_strength=float(model.beta * ties.weight),
            **findings,
        )
        outcome: dict[str, Any] = {
            "actions": workspace.table(self.transform_for(workspace)),
            "beta": beta,
            "objective": np.array(found.energies),
            "gap": found.gap,
            "stopped": "converged" if found.settled else "schedule",
            "choice": choice,
            "chances": ties.chances,
            "model": model,
        }
        if isinstance(found.sample, CandidateSample):
            listed = workspace.shape[0], *found.sample.pairs, logs
            outcome |= {"background": 0.0, "theta2": 0.0, "homophilous": False}  # B = (I − βG)A
            return LikelihoodFitOfCandidates(*listed, **outcome)
        log_weights = squareform(logs, checks=False)
        np.fill_diagonal(log_weights, -np.inf)
        return LikelihoodFitOfAll(log_weights=log_weights, best_benefits=_as_implied, **outcome)


@dataclass(frozen=True)
class Choice:
    """The sign and the benefit model that `Auto` used, and how sure the table makes them.

    A margin is the lead in log-evidence over the best model without that property, in standard
    errors over the games. It is negative where a setting overrode the table, and None if untested,
    or if the group of users that was tested cannot confirm the property.
    """

    method: str
    sign: str
    benefits: str
    untested: str | None = None  # why the table could not be tested
    network: bool | None = None  # whether any network explains the table better than none
    factors: bool | None = None  # whether a few shared tastes explain it better than any network
    sign_margin: float | None = None
    benefits_margin: float | None = None
    users_tested: int | None = None
    expected_ties: float | None = None  # with `tie_strength`, the regularisation that was learned
    tie_strength: float | None = None  # βG of a typical tie

    @property
    def sure(self) -> bool:
        """Whether the table shows a network, and clearly with this sign."""
        return bool(self.network) and (self.sign_margin or 0) >= SURE_FROM

    def summary(self) -> dict[str, Any]:
        """The choice, as plain values."""
        return asdict(self) | {"sure": self.sure}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LikelihoodFit(LearnedGame):
    """A game learned from its likelihood. The weights are expected values."""

    chances: np.ndarray  # of a tie, for each pair i < j or each candidate, in order
    model: Model


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LikelihoodFitOfAll(LikelihoodFit, GameFit):
    """A `LikelihoodFit` that scores every pair."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LikelihoodFitOfCandidates(LikelihoodFit, CandidateFit):
    """A `LikelihoodFit` in which all but the candidate pairs tie for last place."""


class ModelComparison:
    """Every model, fitted to one sample, and which has the most evidence.

    The sample may be a group of the users of a `whole` table. It then holds few of their ties, and
    friends outside it add to each user's variance, which under homophily passes for independent
    benefits or for substitutes. So a group confirms neither, and the whole table has its say.
    """

    def __init__(self, sample: Sample, progress: Progress, whole: Sample | None = None) -> None:
        self._sample, self._whole, self._fits = sample, whole, []
        for done, model in enumerate(_MODELS, 1):
            self._fits.append(fit_model(model, sample))
            progress("Comparing models", done, len(_MODELS))
        apart, with_levels = (fit.evidence for fit in self._fits[:2])  # the two without a network
        by_tastes = apart + _gain_from_factors(sample)
        by_network = self.best(None, None).evidence
        self.has_network = bool(by_network > max(apart, with_levels, by_tastes) + _NETWORK_FROM)
        self.has_factors = bool(by_tastes > max(apart, with_levels, by_network) + _NETWORK_FROM)
        self._without_network = apart
        lead = 0.0 if whole is None or self.has_factors else whole.alike_over_opposed()
        self._lead = lead if abs(lead) >= _LEAD_FROM else 0.0

    @property
    def evident_sign(self) -> float | None:
        """The sign to use whatever the models' evidence says, if there is one."""
        if self.has_factors:  # they mimic substitutes, and users of like tastes are likelier ties
            return 1.0
        if self._lead < 0 or (self._lead and not self.has_network):
            return float(np.sign(self._lead))
        return None

    def likely_benefits(self, sign: float) -> bool:
        """Whether to assume homophily where the sample shows no network."""
        return self._whole is None or (sign > 0 and self._may_be_homophilous)

    @property
    def hides_homophily(self) -> bool:
        """Whether independent complements lead by no more than the missing friends explain."""
        best, rival = self.best(None, None), self.best(1.0, True)
        if best.model.homophilous or best.model.beta < 0 or not self._may_be_homophilous:
            return False
        gain, users = best.evidence - self._without_network, len(self._sample.values)
        return bool(best.evidence - rival.evidence < min(gain / 2, _HANDICAP * users))

    @property
    def _may_be_homophilous(self) -> bool:
        """Under homophily a user's variance falls with their ties, so the variances differ."""
        return self._whole is not None and self._whole.unevenness > _EVEN_UP_TO

    def best(self, sign: float | None, homophilous: bool | None) -> Posterior:
        """The likeliest game with this sign and these benefits; None allows either."""
        return self._best(
            lambda model: (
                model.beta != 0
                and sign in (None, np.sign(model.beta))
                and homophilous in (None, model.homophilous)
            )
        )

    def findings(self, chosen: Posterior) -> dict[str, Any]:
        """The fields of a `Choice` that say how well the table supports this fit."""
        own = chosen.model
        other_sign = self._best(lambda model: model.beta * own.beta <= 0)
        other_benefits = self._best(lambda model: model.homophilous != own.homophilous)
        rivals = {"sign_margin": other_sign, "benefits_margin": other_benefits}
        margins = {name: self._margin(chosen, rival) for name, rival in rivals.items()}
        return {
            "network": self.has_network or bool(self._lead),
            "factors": self.has_factors,
            "users_tested": len(self._sample.values),
        } | (margins if self._whole is None else self._confirmed(own, **margins))

    def _confirmed(
        self, model: Model, sign_margin: float, benefits_margin: float
    ) -> dict[str, float | None]:
        """Those of a group's margins that hold for the whole table."""
        is_fair = model.beta > 0 and (model.homophilous or not self._may_be_homophilous)
        sign: float | None
        if self._lead < 0:  # only substitutes make users opposed
            sign = float(np.sign(model.beta) * self._lead)
        elif self.hides_homophily and model.beta > 0:
            return {}
        else:
            sign = sign_margin if self.has_network and (is_fair or sign_margin < 0) else None
        is_told = self.has_network and (model.homophilous or benefits_margin < 0)
        return {"sign_margin": sign, "benefits_margin": benefits_margin if is_told else None}

    def _best(self, allowed: Callable[[Model], bool]) -> Posterior:
        return max((fit for fit in self._fits if allowed(fit.model)), key=_penalised_evidence)

    def _margin(self, chosen: Posterior, rival: Posterior) -> float:
        """Vuong's statistic, which does not take either model to be true."""
        values = self._sample.values
        leads = (rival.gaussian.losses(values) - chosen.gaussian.losses(values)) / 2
        error = max(float(leads.std() * np.sqrt(len(leads))), 1.0)
        return (_penalised_evidence(chosen) - _penalised_evidence(rival)) / error


def _too_sparse(workspace: Workspace) -> str:
    if not workspace.is_sparse:
        return "It was read as records from a kind of platform."
    return f"Only {workspace.share_present:.1%} of the cells are present, too few for a test."


def _penalised_evidence(fit: Posterior) -> float:
    return fit.evidence - _ITEM_EFFECTS_COST * fit.model.item_effects


def _gain_from_factors(sample: Sample) -> float:
    """The log-evidence that a few shared tastes, and no ties, add to users who act apart.

    Tastes that divide the users look like substitutes between the two sides. This is probabilistic
    PCA, with each factor charged for its loadings.
    """
    scales, games = sample.covariance.diagonal() ** -0.5, sample.games
    values = np.linalg.eigvalsh(sample.covariance * np.outer(scales, scales))[::-1]
    users, gains = len(values), [0.0]
    for count in range(1, min(_MOST_FACTORS, users // 3, games // 3) + 1):
        shared, rest = values[:count], values[count:].mean()
        fit = -np.log(shared).sum() - (users - count) * np.log(rest)
        loadings = np.log1p(games * (shared / rest - 1) / users).sum() + count
        gains.append((games * fit - (users - (count - 1) / 2) * loadings) / 2)
    return max(gains)


def _named(beta: float, homophilous: bool) -> tuple[str, str]:
    return (
        "complements" if beta > 0 else "substitutes",
        "homophilous" if homophilous else "independent",
    )


def _as_implied(weights: np.ndarray, implied: np.ndarray) -> np.ndarray:
    return implied
