"""What each formal release must hide: inputs one unit away from `BASE`, in either direction.

Every formal procedure in the registry is run. A new unit registers its neighbours in `UNITS`.
"""

from dataclasses import dataclass, replace

from netgame.privacy.mechanism import Facts, command_line
from netgame.privacy.preview import _choice
from netgame.privacy.registry import PROCEDURES, procedure_for

USERS = ITEMS = ("0", "1", "2", "3", "4")  # the public lists; "9" is on neither


@dataclass(frozen=True)
class World:
    """A table of behaviour or benefits, and the ties."""

    records: tuple
    ties: tuple

    def with_records(self, *new):
        return replace(self, records=(*new, *self.records))

    def with_ties(self, *new):
        return replace(self, ties=(*new, *self.ties))

    def without(self, *start):
        """Less the records that start with this user, and perhaps item."""
        return replace(self, records=tuple(r for r in self.records if r[: len(start)] != start))

    def untied(self, *users):
        return replace(self, ties=tuple(t for t in self.ties if not set(users) <= set(t[:2])))


# User 4 and item 4 occur in one record only, and users 0 and 4 in one tie only.
BASE = World(
    records=(
        *((user, user, 5.0) for user in "0123"),
        ("0", "1", 2.5),
        ("1", "2", 1.0),
        ("2", "0", 4.0),
        ("4", "4", 3.0),
    ),
    ties=(("0", "1", 1.0), ("1", "2", 1.0), ("2", "3", 1.0), ("3", "4", 1.0)),
)
SAME = {"rows in another order": World(BASE.records[::-1], BASE.ties[::-1])}
CELL = {
    "a record more": BASE.with_records(("3", "0", 5.0)),
    "a record less": BASE.without("0", "0"),
    "a user and an item gone": BASE.without("4"),
    "a value past its bound": BASE.without("1", "2").with_records(("1", "2", -1e9)),
    "a record repeated": BASE.with_records(("1", "2", 4.0)),
    "an unlisted user": BASE.with_records(("9", "0", 5.0)),
    "an unlisted item": BASE.with_records(("3", "9", 5.0)),
}
TIE = {
    "a tie more": BASE.with_ties(("0", "2", 1.0)),
    "the first user's only tie gone": BASE.untied("0", "1"),
    "that tie moved to an unlisted user": BASE.untied("0", "1").with_ties(("1", "9", 1.0)),
    "a tie given both ways": BASE.with_ties(("2", "1", 1.0)),
    "a light tie more": BASE.with_ties(("1", "3", 0.3)),
    "a weight past its bound": BASE.with_ties(("0", "4", 1e9)),
}
AUTHOR = {
    "another author": BASE.without("0", "0").with_records(("3", "0", 5.0)),
    "a user's only record by another": BASE.without("4").with_records(("0", "4", 3.0)),
}
PERSON = {
    "a person gone": BASE.without("0").untied("0"),
    "a person and their item gone": BASE.without("4").untied("4"),
}
REPLACED = {
    "a person replaced": BASE.without("1")
    .untied("1")
    .with_records(*(("1", item, -1e9) for item in ITEMS))
    .with_ties(("1", "4", 1.0))
}
EVERYTHING = {"another game": World((("4", "0", -1e9), ("2", "3", -5.0)), (("0", "4", 1.0),))}
NEWCOMERS = {
    "a newcomer with every item": BASE.with_records(*(("new", item, 1e9) for item in ITEMS)),
    "a newcomer who repeats one": BASE.with_records(*[("new", "0", -1e9)] * 50),
    # The noise on their own items steers their weight on the two that others have too.
    "a newcomer with items of their own": BASE.with_records(
        *(("new", item, 5.0) for item in ("0", "4", *(f"9{n}" for n in range(9))))
    ),
}
# Only for counts by keys and made-up times: repeats count, and a record's value moves its time.
REGULARS = {
    "a newcomer with a thousand visits": BASE.with_records(*[("new", "0", 1.0)] * 1000),
    "a newcomer whose loss lies between two units": BASE.with_records(*[("new", "0", 1.0)] * 23),
    "a newcomer who keeps going everywhere": BASE.with_records(
        *(("new", item, float(day)) for item in ITEMS for day in range(-40, 80))
    ),
    "a newcomer whose few repeats leave budget to spare": BASE.with_records(
        ("new", "0", 1.0), ("new", "0", 1.0), ("new", "2", 30.0)
    ),
}
HUBS = {
    "a hub with benefits": BASE.with_records(*(("0a", item, 1e9) for item in ITEMS)).with_ties(
        *(("0a", other, 1e9) for other in (*USERS, *(f"u{n}" for n in range(120))))
    ),
    "a hub whose leaves have no other tie and no benefits": BASE.with_records(
        ("00", "0", -1e9)
    ).with_ties(*(("00", f"leaf{n}", 1.0) for n in range(300))),
    "a newcomer with ties alone": BASE.with_ties(("new", "0", 0.3), ("2", "new", 1.0)),
}
# Beside them in the same file, so that a release about many people has something to show.
CROWD = tuple((f"u{n}", ITEMS[(n + k) % 4], 1.0 + n % 5) for n in range(120) for k in range(2))
CROWD_TIES = tuple((f"u{n}", f"u{(n * k + 1) % 120}", 1.0) for n in range(120) for k in (1, 7, 11))
UNITS = {
    "entry": CELL,
    "benefit": CELL,
    "author": AUTHOR,
    "edge": TIE,
    "coordinate": CELL | TIE,
    "user": PERSON | REPLACED | {"a record less": CELL["a record less"]},
    "person": PERSON | NEWCOMERS | HUBS,
    "database": REPLACED | EVERYTHING,
}

OPTIONS = {"epsilon": 1, "delta": 1e-6, "value_min": 1, "value_max": 5, "row_norm_max": 5}
OPTIONS |= {"max_records": 3, "benefit_max": 5, "weight_max": 1, "rho_max": 0.5}
FORMAL = [f"{p.input} {p.name} {unit}" for p in PROCEDURES for unit in p.units if unit != "learned"]


def choice_for(case, options):
    """What a dry run offers for "input mechanism unit", given these options."""
    kind, name, unit = case.split()[:3]
    facts = Facts(
        input=kind, users=len(USERS), items=None if kind == "graph" else len(ITEMS), beta=0.1
    )
    return _choice(procedure_for(kind, name), {**options, "unit": unit}, facts)


def _flags(case, more="", **changes):
    mechanism = choice_for(case, OPTIONS | changes).mechanism
    return command_line([], mechanism, more.split()).removeprefix("netgame release ")


RELEASES = {case: _flags(case) for case in FORMAL} | {
    # At this epsilon no response is random, so the release shows what the mechanism was given.
    "actions reassign author": _flags("actions reassign author", epsilon=40),
    "game indirect edge": _flags("game indirect edge", epsilon=9),  # by randomised response
    **{
        f"actions {name} person{more}": _flags(f"actions {name} person", epsilon=20)
        for name in ("synthetic", "totals")
        for more in ("", " without items")
    },
    **{
        f"{kind} synthetic person": _flags(f"{kind} synthetic person", epsilon=4)
        for kind in ("game", "graph")
    },
    **{
        f"actions totals person by {name}": _flags(
            "actions totals person", epsilon=20, by=by, count=count
        )
        for name, by, count in (
            ("public keys", "week,area", "records"),
            ("a column, without items", "device,item,weekday", "people"),
        )
    },
    **{
        f"actions synthetic person by {name}": _flags(
            "actions synthetic person", epsilon=60, **more
        )
        for name, more in (
            ("hour, with public keys", {"time_step": "hour"}),
            ("day, without items", {"time_step": "day"}),
            ("month", {"time_step": "month", "first_day": "2024-01-04", "last_day": "2024-03-03"}),
        )
    },
    # Here the few ties stand out of the noise, so that the release is built from them.
    "game indirect edge blocks": _flags("game indirect edge", epsilon=4),
    "game statistics edge sharp": _flags("game statistics edge", epsilon=200),
    "graph blocks edge": _flags("graph blocks edge", epsilon=4),
    "game indirect coordinate pairs": _flags("game indirect coordinate", epsilon=6, benefit_min=0),
    "game indirect coordinate classical": _flags(
        "game indirect coordinate", calibration="classical"
    ),
    "game direct benefit denoised": _flags("game direct benefit", epsilon=200, denoise=True),
    "actions direct entry laplace": _flags("actions direct entry", delta=None),
    "actions direct entry npy": _flags("actions direct entry", "--format npy"),
    "actions direct entry parquet": _flags("actions direct entry", "--format parquet"),
    "game direct coordinate laplace": _flags("game direct coordinate", delta=None, degree_max=4),
}
