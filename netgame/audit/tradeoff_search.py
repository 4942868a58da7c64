"""`Search`: which setting of a trade-off to try next, and which are not worth their cost."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

from netgame.audit.tradeoff_result import NEARLY, Trial, family_of, preferred, setting_label
from netgame.audit.tradeoff_trials import Experiment, procedure_of
from netgame.errors import InputError
from netgame.feedback import Progress, log
from netgame.limits import require_memory
from netgame.options import spelled
from netgame.privacy.mechanism import Mechanism

# Noise on every cell makes work that does not follow the records. It is counted in cells.
_ALWAYS_AFFORDED, _AFFORDED_FOR_A_RECORD, _NEVER_AFFORDED = 1e6, 150, 1e8
_MIXING_STEPS_IN_A_CELL = 1500  # mixing among N users takes N³ steps
_BYTES_FOR_A_CELL = 60
_CELLS_A_MINUTE, _RECORDS_A_MINUTE = 6e7, 1e5  # in one trial; and in a whole search with ties
_LONG = 10  # minutes


class Search:
    """For each mechanism, finds the weakest setting that meets the target.

    With a guarantee, it goes on to the strongest that is nearly as useful. A ladder is the places
    of the settings that differ in strength alone; leak and utility are taken to fall along it.
    Mechanisms that `are_named` by the owner are tried whatever they cost.
    """

    def __init__(
        self,
        experiment: Experiment,
        settings: list[Mechanism],
        entries: int,
        are_named: bool,
        progress: Progress,
    ) -> None:
        self._experiment, self._settings, self._progress = experiment, settings, progress
        self._entries, self._are_named = entries, are_named
        self._trials: dict[int, Trial] = {}
        self._skipped: dict[str, str] = {}
        self._hopeless: dict[int, str] = {}  # in this round, beside the best so far
        self._warned: set[str] = set()
        self.too_costly: list[str] = []  # the names of mechanisms
        self._ladders = [one for one in _ladders(settings) if self._is_affordable(one[0])]
        self._announce(self._ladders)

    def run(self) -> tuple[list[Trial], dict[str, str]]:
        """The trials, and why the other settings were skipped. A failed full audit reopens it."""
        ladders = self._ladders
        while True:
            self._hopeless.clear()
            for done, ladder in enumerate(ladders):
                self._progress("Trying settings", done, len(ladders))
                self._bisect(ladder)
            for ladder in ladders:
                self._tighten(ladder)
            self._progress("Trying settings", 1, 1)
            if not self._trials:
                reason = next(iter(self._skipped.values()))
                raise InputError(f"No setting could be tried. {reason}")
            confirmed = [self._confirm(formal) for formal in (True, False)]
            if all(confirmed):
                break
        for place, reason in sorted(self._hopeless.items()):
            self._skipped[setting_label(self._settings[place])] = reason
        return [self._trials[place] for place in sorted(self._trials)], self._skipped

    def _cells(self, place: int) -> int:
        """How many cells the release has, if it fills the whole table; else 0."""
        facts = self._experiment.request.facts
        is_full = procedure_of(self._settings[place]).output == "table"
        return facts.users * (facts.items or 0) if is_full else 0

    def _work(self, place: int) -> float:
        mixes = procedure_of(self._settings[place]).counter == "mixing"
        users = len(self._experiment.request.users)
        return self._cells(place) + mixes * users**3 / _MIXING_STEPS_IN_A_CELL

    def _is_affordable(self, place: int) -> bool:
        """Whether to try this setting's mechanism. If not, the reason is noted."""
        setting, cells = self._settings[place], self._cells(place)
        most = min(_ALWAYS_AFFORDED + _AFFORDED_FOR_A_RECORD * self._entries, _NEVER_AFFORDED)
        try:
            work = f"Trying a release with noise in all {cells:,} cells"
            require_memory(_BYTES_FOR_A_CELL * cells, work, "Keep fewer users or items.")
        except InputError as error:
            self._skipped[family_of(setting)] = str(error)
            return False
        if self._are_named or self._work(place) <= most:
            return True
        name = spelled(f"--mechanism {setting.name}", f'mechanisms=["{setting.name}"]')
        self._skipped[family_of(setting)] = (
            f"It adds noise to all {cells:,} cells, of which {self._entries:,} hold a record, and "
            f"would take most of the search's time. To try it anyway, give {name}."
        )
        self.too_costly = sorted({*self.too_costly, setting.name})
        return False

    def _announce(self, ladders: list[list[int]]) -> None:
        """Warn of a long search before it starts. About three settings of a ladder are tried."""
        minutes = sum(3 * self._work(ladder[0]) for ladder in ladders) / _CELLS_A_MINUTE
        minutes += self._entries / _RECORDS_A_MINUTE * len(ladders) / 8
        if minutes > _LONG:
            length = f"{minutes:,.0f} minutes" if minutes < 120 else f"{minutes / 60:,.0f} hours"
            log.warning(
                f"This search may take about {length}. Fewer mechanisms, or a part of the "
                "users such as those of one region, would be quicker."
            )

    def _bisect(self, ladder: list[int]) -> None:
        """Try the weakest, which bounds the utility of the others, and then bisect the rest."""
        rung = 0
        while ladder:
            trial = self._trial(ladder[rung])
            if ladder[rung] in self._hopeless:
                ladder = ladder[:rung]
            elif trial is None or trial.card.unit == "person":  # which never leaks
                ladder, rung = ladder[:rung] + ladder[rung + 1 :], 0
                continue
            elif trial.meets_target:
                ladder = ladder[:rung]
            else:
                least = self._least_score(trial.card.formal)
                has_hope = trial.utility["useful"] and trial.utility["score"] > least
                ladder = ladder[rung + 1 :] if has_hope else []
            rung = (len(ladder) - 1) // 2

    def _tighten(self, ladder: list[int]) -> None:
        """After a formal setting that is near the best, try the next smaller epsilon."""
        for weaker, stronger in pairwise(ladder):
            trial = self._passing(True).get(weaker)
            if trial is not None and trial.utility["score"] >= self._least_score(True):
                self._trial(stronger)

    def _trial(self, place: int) -> Trial | None:
        label = setting_label(setting := self._settings[place])
        if place in self._trials or label in self._skipped:
            return self._trials.get(place)
        try:
            with _only_new_warnings(self._warned):
                if reason := self._cannot_win(setting):
                    self._hopeless[place] = f"{reason} More noise would not help."
                    return None
                self._trials[place] = made = self._experiment.try_out(setting)
        except InputError as error:
            self._skipped[label] = str(error)
            log.warning(f"Skipped {label}. {error}")
            return None
        leak = f"{made.precision:.1%}" if made.is_judged else "not measured"
        log.info(f"{label}: leak {leak}, utility {made.utility['score']:.2f}")
        return made

    def _cannot_win(self, setting: Mechanism) -> str | None:
        """Why a setting that is slow to try cannot be chosen, if one release of it shows that."""
        procedure, experiment = procedure_of(setting), self._experiment
        is_full = procedure.output == "table"
        is_fitted = procedure.sums_people and procedure.output == "records"
        if self._are_named or not self._trials or not (is_full or is_fitted):
            return None
        if is_fitted and experiment.use != "rows":  # for any other, its figures are worth having
            return None
        score, best = experiment.most_utility(setting), self._best(setting.is_formal)
        opening = f"A first look, at one release, gave a utility of at most {score:.2f}, which is"
        if score < experiment.min_utility:
            return f"{opening} not useful."
        if best is not None and score < self._least_score(setting.is_formal):
            return f"{opening} below that of {self._trials[best].label}."
        return None

    def _passing(self, formal: bool) -> dict[int, Trial]:
        return {
            place: one
            for place, one in sorted(self._trials.items())
            if one.meets_target and one.utility["useful"] and one.card.formal == formal
        }

    def _best(self, formal: bool) -> int | None:
        scores = {place: one.utility["score"] for place, one in self._passing(formal).items()}
        return max(scores, key=scores.__getitem__, default=None)

    def _least_score(self, formal: bool) -> float:
        """The score under which a setting of this kind cannot be chosen."""
        if (best := self._best(formal)) is None:
            return 0.0
        return float(self._trials[best].utility["score"] * (NEARLY if formal else 1))

    def _confirm(self, formal: bool) -> bool:
        """Give the choice of one kind a full audit. False if it fails that."""
        places = {one: place for place, one in self._passing(formal).items()}
        if (trial := preferred(places, formal)) is None:
            return True
        place = places[trial]
        if trial.full_audit is None:
            log.info(f"Confirming {trial.label} with a full audit.")
            with _only_new_warnings(set()):
                self._trials[place] = self._experiment.confirm(trial, self._progress)
        return self._trials[place].meets_target


def _ladders(settings: list[Mechanism]) -> list[list[int]]:
    """Full tables come last, and else short ladders first, to spare work on the others."""
    groups: dict[Any, list[int]] = {}
    for place, one in enumerate(settings):
        groups.setdefault((one.name, one.unit, *one.given()), []).append(place)

    def cost(ladder: list[int]) -> tuple[bool, int]:
        return procedure_of(settings[ladder[0]]).output == "table", len(ladder)

    return sorted(groups.values(), key=cost)


@contextmanager
def _only_new_warnings(seen: set[str]) -> Iterator[None]:
    """Every draw would repeat the same notices."""

    def is_new(record: logging.LogRecord) -> bool:
        is_wanted = record.levelno >= logging.WARNING and record.getMessage() not in seen
        seen.add(record.getMessage())
        return is_wanted

    log.addFilter(is_new)
    try:
        yield
    finally:
        log.removeFilter(is_new)
