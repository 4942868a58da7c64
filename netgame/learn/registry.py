"""One entry for each estimator. The flags, the audit's panel and the report's words follow from it.

It is plain data that names its code by string, so that `--help` loads no NumPy.
"""

from collections.abc import Set
from dataclasses import dataclass, replace
from pkgutil import resolve_name
from typing import Any

from netgame.options import Option, spelled


@dataclass(frozen=True)
class Method:
    """An estimator as `--method` names it.

    needs: what it reads beside the table: "times", "context" or "known_ties".
    traits: "game" if it learns one; "records" if it gains from the records as they were logged;
        "both_ways" or "substitutes" if the audit also tries it reversed, or with −β;
        "windows" if it also tries other windows of time; "quick" if quick audits run it, or
        "quick_on_records", "quick_on_cells" or "quick_on_noise" if only on sparse, full or noisy
        tables; "chooses" if it picks its model by the table, so that an audit, which tries
        each sign anyway, runs it only on sparse records; "not_on_records" if an audit runs it only
        on fuller tables, "if_censored" if on those and on records that look cut at zero, and
        "not_audited" if never. On the other tables it was never the best.
    """

    name: str
    code: str  # "module:Class", relative to this package if it starts with a dot
    summary: str  # what it looks at, for a reader who knows no estimator
    options: tuple[Option, ...] = ()
    needs: Set[str] = frozenset()
    traits: Set[str] = frozenset()

    @property
    def reads_records(self) -> bool:
        """Whether it is given the records as they were logged, with their times."""
        return bool(self.needs) or "records" in self.traits

    def load(self) -> Any:
        """The class of its settings."""
        return resolve_name(f"netgame.learn{self.code}" if self.code[0] == "." else self.code)


KINDS = ("following", "meetings", "reviews", "logs", "counts", "ratings", "censored", "general")
_ROUNDS = Option("rounds", int, "the number of rounds of the fit, or their limit.")
_DESCENT = (
    Option("beta", float, "strength of the peer effect."),
    Option("theta1", float, "penalty on large weights."),
    Option("theta2", float, "penalty on the benefits."),
    _ROUNDS,
    Option("steps", int, "mirror-descent steps in a round."),
    Option("tolerance", float, "run until the relative optimality gap is this small."),
    Option("precision", ("float32", "float64"), "the floating-point type; float32 if unset."),
)
_ENTRIES = (
    Method(
        "auto",
        ".auto:Auto",
        "Features weighed for the kind of platform, or the likeliest model of influence",
        (
            Option("kind", KINDS, "the kind of platform; inferred from the table if unset."),
            Option(
                "sign",
                ("complements", "substitutes"),
                "the sign of beta; inferred from the table if unset.",
            ),
            Option(
                "benefits",
                ("homophilous", "independent"),
                "whether friends' benefits are alike; inferred if unset.",
            ),
            *_DESCENT,
        ),
        traits={"game", "chooses", "records"},
    ),
    Method(
        "hnl",
        ".hnl:HNL",
        "A model of influence between friends with similar tastes",
        (*_DESCENT, Option("seed", int, "seed of the paper's random start.")),
        traits={"game"},
    ),
    Method(
        "independent",
        ".hnl:Independent",
        "A model of influence between friends with unrelated tastes",
        _DESCENT,
        traits={"not_on_records", "game", "substitutes"},
    ),
    Method(
        "censored",
        ".censored:Censored",
        "A model of influence in which most actions are cut at zero",
        (
            Option(
                "sign",
                ("complements", "substitutes"),
                "the sign of beta; inferred from the table if unset.",
            ),
        ),
        traits={"if_censored"},
    ),
    Method(
        "correlation",
        ".baselines:Correlation",
        "Values that rise and fall together",
        traits={"both_ways", "quick_on_cells"},
    ),
    Method(
        "spearman", ".baselines:Spearman", "Items ranked in the same order", traits={"not_audited"}
    ),
    Method(
        "cosine", ".baselines:Cosine", "Similar values on the same items", traits={"not_audited"}
    ),
    Method(
        "partial",
        ".baselines:PartialCorrelation",
        "Correlation that other users do not explain",
        (Option("ridge", float, "the ridge term on the diagonal; 1 if unset."),),
        traits={"not_audited", "both_ways"},
    ),
    Method(
        "glasso",
        ".baselines:GraphicalLasso",
        "The few links that explain the correlations",
        (Option("penalty", float, "the L1 penalty; 0.1 if unset."), _ROUNDS),
        traits={"not_on_records"},
    ),
    Method(
        "smooth",
        ".baselines:SmoothSignals",
        "A network in which neighbours differ little",
        (Option("degree", int, "ties wanted per user; 10 if unset."),),
        traits={"not_audited"},
    ),
    Method(
        "activity",
        ".baselines:Activity",
        "How active the two users are, and nothing else",
        traits={"quick"},
    ),
    Method("shared", ".baselines:SharedItems", "The number of items that both have"),
    Method(
        "adamic-adar",
        ".baselines:AdamicAdar",
        "Shared items, rare ones counting more",
        traits={"quick_on_records"},
    ),
    Method(
        "resource",
        ".baselines:ResourceAllocation",
        "Shared items, rare ones counting much more",
    ),
    Method(
        "tfidf",
        ".baselines:TfIdf",
        "Shared rare items, relative to each user's total",
        traits={"quick_on_records"},
    ),
    Method(
        "ensemble",
        ".combined:Ensemble",
        "Several features combined",
        traits={"quick_on_records"},
    ),
    Method(
        "tastes",
        ".combined:Tastes",
        "Rare items, and a circle of like-minded users",
        traits={"not_audited", "records"},
    ),
    Method(
        "haunts",
        ".combined:Haunts",
        "Rare items that both keep returning to",
        traits={"records"},
    ),
    Method(
        "same-hours",
        ".timed:SameHours",
        "The same item within two hours",
        needs={"times"},
        traits={"not_audited"},
    ),
    Method(
        "same-days",
        ".timed:SameDays",
        "The same item within hours, a day or a week",
        needs={"times"},
        traits={"quick"},
    ),
    Method(
        "same-times",
        ".timed:SameTimes",
        "Being active at the same times, whatever the item",
        (Option("window", float, "seconds that count as the same time; 3600 if unset."),),
        needs={"times"},
        traits={"quick", "windows"},
    ),
    Method(
        "same-months",
        ".timed:SameMonths",
        "Being active in the same months",
        needs={"times"},
        traits={"quick"},
    ),
    Method(
        "same-seasons",
        ".timed:SameSeasons",
        "Being active in the same half-years",
        needs={"times"},
        traits={"not_audited"},
    ),
    Method(
        "timed-tastes",
        ".combined:TimedTastes",
        "Like tastes, at like times",
        needs={"times"},
        traits={"not_audited"},
    ),
    Method(
        "timed-haunts",
        ".combined:TimedHaunts",
        "Meetings, and company in common",
        needs={"times"},
        traits={"not_audited"},
    ),
    Method(
        "cohorts",
        ".combined:Cohorts",
        "Joining together and staying on together",
        needs={"times"},
    ),
    Method(
        "context",
        ".combined:Context",
        "Shared places or categories, beside shared items",
        needs={"context"},
        traits={"quick"},
    ),
    Method(
        "informed",
        ".supervised:Informed",
        "Trained on the known ties",
        (Option("complete", bool, "off if the known ties are a random share of all ties."),),
        needs={"known_ties"},
        traits={"records"},
    ),
)
METHODS = {entry.name: entry for entry in _ENTRIES}


def having(trait: str) -> list[str]:
    """The names of the estimators with this trait."""
    return [name for name, entry in METHODS.items() if trait in entry.traits]


def method_option(name: str) -> str:
    """A method as advice: `--method hnl`, or `HNL()`."""
    return spelled(f"--method {name}", METHODS[name].code.rpartition(":")[2] + "()")


def all_options() -> list[Option]:
    """Each option once, with the methods that take it at the start of its help."""
    takers: dict[Option, list[str]] = {}
    for entry in METHODS.values():
        for option in entry.options:
            takers.setdefault(option, []).append(entry.name)
    return [replace(one, help=f"{', '.join(names)}: {one.help}") for one, names in takers.items()]
