"""The settings that `Synthetic` and `Totals` share."""

import datetime
import zoneinfo
from dataclasses import dataclass, field, replace
from typing import Any

from netgame.errors import InputError
from netgame.options import option_name
from netgame.privacy.mechanism import Bounds, Mechanism, require_times
from netgame.privacy.mechanisms.keys import CALENDAR, within
from netgame.privacy.people import People


@dataclass(frozen=True, kw_only=True, repr=False)
class UserLevel(Mechanism):
    """A mechanism that protects each whole person, and that can release times."""

    epsilon: float | None = None
    delta: float | None = None
    unit: str | None = None
    bounds: Bounds = field(default_factory=Bounds)
    time_step: str | None = None
    first_day: str | None = None
    last_day: str | None = None
    time_zone: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("first_day", "last_day"):
            if (day := getattr(self, name)) is not None:
                object.__setattr__(self, name, _day_text(name, day))
        first, last = self.first_day, self.last_day
        if (first is None) != (last is None) or (first and last and first > last):
            raise InputError(
                f"Give {option_name('first_day')} and a {option_name('last_day')} that is no "
                "earlier; or neither."
            )
        if self.time_zone is not None:
            object.__setattr__(self, "time_zone", str(self.time_zone))
            if self.time_zone not in zoneinfo.available_timezones() - {"localtime"}:
                raise InputError(
                    f"{option_name('time_zone')} is {self.time_zone!r}. Give a name from the IANA "
                    "time zone database, such as America/New_York."
                )

    @property
    def days(self) -> tuple[str, str] | None:
        """The first and the last day whose records count, if they were given."""
        return (self.first_day, self.last_day) if self.first_day and self.last_day else None

    @classmethod
    def candidates(cls, users: int, *, bounds: Bounds, delta: float, **_: Any) -> list[Mechanism]:
        """Three strengths, with values if both their bounds are given."""
        low, high = bounds.value_min, bounds.value_max
        has_values = None not in (low, high) and low != high
        own = Bounds(value_min=low, value_max=high) if has_values else Bounds()
        return [cls(epsilon=epsilon, delta=delta, bounds=own) for epsilon in (8, 3, 1)]


def stated(mechanism: UserLevel, *names: str) -> dict[str, str]:
    """Those of these settings that are set, for a card's `settings`."""
    return {name: value for name in names if (value := getattr(mechanism, name)) is not None}


def on_calendar(people: People, mechanism: UserLevel) -> People:
    """The records on the clock of any `time_zone`, without those outside any given days."""
    for name in stated(mechanism, "time_step", "first_day", "time_zone"):
        require_times(people.has_times, name)
    if not (mechanism.days or mechanism.time_zone):
        return people
    return replace(people, parts=people.parts.mapped(within, mechanism.days, mechanism.time_zone))


def _day_text(name: str, day: Any) -> str:
    try:
        text = datetime.date.fromisoformat(str(day).removesuffix(" 00:00:00")).isoformat()
    except ValueError:
        text = ""
    if not CALENDAR[0] <= text <= CALENDAR[1]:
        raise InputError(
            f"{option_name(name)} is {day!r}. Give a day from 1970 to 2099, such as 2024-01-31."
        )
    return text
