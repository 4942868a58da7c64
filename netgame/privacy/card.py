"""The release card: what a release protects and what it does not, in public facts only."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any

from netgame.data.table import TRANSFORMS
from netgame.errors import InputError, require_choice, require_number
from netgame.feedback import log
from netgame.io.stored import check_stamp, stamp
from netgame.notebook import Shown
from netgame.privacy.registry import procedure_for

INPUTS = ("game", "actions", "graph")
_VERSION = 3  # which only a card with `settings` needs, and so has
_ADDED_IN_2 = ("id_lists", "reading", "labels_sha256", "charge")
_WITHDRAWN = (
    "This card's person_epsilon is false, as is its claim that taking a person away is covered: "
    "reassign releases the exact number of records, which shows whether someone's were removed. "
    "Its epsilon for who made one record still holds."
)
_TIE_CLAIM = "A tie between two people is covered as those two are, together."
_TIE_WITHDRAWN = (
    "This card's claim that a tie is covered because its two people are is false: a tie can change "
    "what many other people do, and their records can then show it. Its epsilon for one person's "
    "own records still holds."
)


@dataclass(frozen=True, kw_only=True, repr=False)
class Card(Shown):
    """Published beside a release. Neighbouring inputs get the same card but for hashes and time.

    Attributes:
        input: "game", "actions" or "graph".
        mechanism: Its name.
        formal: Whether the release is differentially private as run.
        unit: What two neighbouring inputs differ in.
        protects: That, in words.
        not_protected: What the guarantee leaves out, in words.
        epsilon: The guarantee's ε; None unless formal.
        delta: Its δ.
        nominal_epsilon: Sets the noise of an empirical release, and promises nothing.
        tau: The paper's noise level, likewise.
        person_epsilon: ε for all of one person's data, at the same δ; under the bound
            `max_records`, of a person with at most that many.
        bounds: The public bounds.
        sensitivity: How far one unit can move what is measured.
        scale: σ, the Laplace scale, or the chance that a value is changed.
        noise: "gaussian", "laplace" or "randomised response".
        grid: The spacing of the values that the noise can take.
        sampler: "grid" or "opendp".
        calibration: "exact" or "classical".
        parameters: The mechanism's other numbers.
        settings: Its settings that are words, such as the keys of counts; mostly None.
        transform: The scale that the released values are on.
        users: How many users are listed; None where that is private.
        items: How many items, likewise.
        ids: "listed" in advance, taken "from input" or "chosen privately".
        id_lists: A SHA-256 of the public lists of a formal release.
        reading: How each input file or frame was read.
        file: The release's file, once it is saved.
        sha256: Of that file.
        labels_sha256: Of the file that names the rows of an .npy release.
        created: When it was charged or, without a ledger, saved.
        charge: A random token that its charge in a ledger has too.

    Examples:
        >>> card = ng.release(plays, ng.Reassign(epsilon=2), ids_are_public=True).card
        >>> card.formal, card.unit, card.ids
        (True, 'author', 'from input')
    """

    input: str
    mechanism: str
    formal: bool = False
    unit: str | None = None
    protects: str
    not_protected: tuple[str, ...]
    epsilon: float | None = None
    delta: float | None = None
    nominal_epsilon: float | None = None
    tau: float | None = None
    person_epsilon: float | None = None
    bounds: Mapping[str, float] = field(default_factory=dict)
    sensitivity: float | None = None
    scale: float | None = None
    noise: str | None = None
    grid: float | None = None
    sampler: str | None = None
    calibration: str | None = None
    parameters: Mapping[str, float] = field(default_factory=dict)
    settings: Mapping[str, str] | None = None
    transform: str = "none"
    users: int | None = None
    items: int | None = None
    ids: str | None = None
    id_lists: str | None = None
    reading: Mapping[str, Mapping[str, Any]] | None = None
    file: str | None = None
    sha256: str | None = None
    labels_sha256: str | None = None
    created: str | None = None
    charge: str | None = None

    def __post_init__(self) -> None:
        require_choice("The card's input", self.input, INPUTS)
        require_choice("The card's transform", self.transform, TRANSFORMS)
        if self.formal is True:
            require_number("The card's epsilon", self.epsilon, above=0)
            require_number("The card's delta", self.delta, least=0, below=1)
        elif self.formal is not False or (self.epsilon, self.person_epsilon) != (None, None):
            raise InputError("A card is formal with an epsilon, or empirical without one.")
        words = {} if self.settings is None else self.settings
        if not isinstance(words, Mapping) or not all(type(one) is str for one in words.values()):
            raise InputError("The card's settings are damaged. Give the card that netgame wrote.")
        for name in ("scale", "sensitivity", "tau"):
            if getattr(self, name) is not None:
                require_number(f"The card's {name}", getattr(self, name), least=0)

    @property
    def is_full_table(self) -> bool:
        """Whether every cell is released, and not a list of records or ties."""
        return self.input != "graph" and procedure_for(self.input, self.mechanism).output == "table"

    @property
    def counted_by(self) -> list[str]:
        """The keys of a release of counts by keys; otherwise none."""
        return self.settings["by"].split(",") if self.settings and "by" in self.settings else []

    @property
    def names_users(self) -> bool:
        """Whether the release has real users in it."""
        return self.unit != "person" and self.mechanism != "statistics"

    @property
    def gaussian_mu(self) -> Fraction | None:
        """The μ of a formal release's Gaussian noise. OpenDP's is discrete, and has none."""
        is_gaussian = self.delta and self.noise == "gaussian" and self.sampler != "opendp"
        if is_gaussian and self.sensitivity and self.scale:
            return Fraction(self.sensitivity) / Fraction(self.scale)
        return None

    def admitting(self, caveat: str) -> "Card":
        """This card with one more thing that is not protected."""
        return replace(self, not_protected=(*self.not_protected, caveat))

    def to_record(self) -> dict[str, Any]:
        """The contents of card.json."""
        if self.settings:
            return stamp("card", _VERSION, vars(self))
        return stamp("card", 2, {key: one for key, one in vars(self).items() if key != "settings"})

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "Card":
        """A card from the contents of card.json.

        Args:
            record: What `to_record` returned.
        """
        version = check_stamp(record, "card", _VERSION)
        later = {1: (*_ADDED_IN_2, "settings"), 2: ("settings",)}.get(version, ())
        keys = [key for key in cls.__dataclass_fields__ if key not in later]
        if missing := [key for key in keys if key not in record]:
            raise InputError(f'The card has no "{missing[0]}". Give the card that netgame wrote.')
        if not isinstance(record["not_protected"], list) or not isinstance(record["protects"], str):
            raise InputError("The card is damaged. Give the card that netgame wrote.")
        fields = {key: record[key] for key in keys}
        fields["not_protected"] = tuple(fields["not_protected"])
        card = cls(**fields)
        if correction := correction_of(record):
            log.warning(correction)
        return card

    def __repr__(self) -> str:
        promise = (
            f"epsilon {self.epsilon:g}, delta {self.delta:g}, unit {self.unit}"
            if self.formal
            else "no guarantee"
        )
        return f"Card({self.mechanism}: {promise})"


def correction_of(record: Mapping[str, Any]) -> str | None:
    """What is known to be false on a card that an earlier netgame wrote."""
    if record["mechanism"] == "reassign" and record["person_epsilon"] is not None:
        return _WITHDRAWN
    return _TIE_WITHDRAWN if _TIE_CLAIM in record["protects"] else None
