"""How a release's input is read. Under a guarantee, no record has a say in how another is read."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from netgame.data.arrays import is_frame, names_of
from netgame.data.graph import Graph
from netgame.data.parts import SplitRecords
from netgame.data.records import Records
from netgame.data.table import Actions
from netgame.errors import InputError
from netgame.io.cells import Hints, told_hints
from netgame.io.column_names import names_source
from netgame.io.content import PathLike
from netgame.io.given import given_graph, given_table, given_to_release, holds_ties
from netgame.io.split import load_split
from netgame.notebook import notebook_progress
from netgame.options import option
from netgame.privacy.card import Card
from netgame.privacy.id_lists import ItemTable
from netgame.privacy.mechanism import Mechanism
from netgame.privacy.mechanisms.keys import TIME_UNITS, key_names, table_keys
from netgame.privacy.registry import mechanism_option, offered, procedure_for

if TYPE_CHECKING:
    from netgame.game.game import QuadraticGame

_OPENED = (
    "The fact that the input file could be read: it fits in memory, is well formed, has records, "
    "and has no unclosed quote that hides where one ends. A first line of column names counts as "
    "its header, unless a flag says otherwise. Nothing here shows whether any faulty record was "
    "dropped."
)
_MULTILINE = (
    "A record with a quote that is not closed. The owner said that a program wrote every quote, "
    "and that a cell may run over several lines, so such a record would swallow those below it."
)
_ACCEPTED = (
    "That no record is faulty or spelled unlike the others: the input was not read strictly, and "
    "so would have been refused."
)


def reading_for(
    kind: str, mechanism: Mechanism, part: str, item_table: ItemTable | None = None
) -> dict[str, Any]:
    """What a release asks of the reader of its "table" or its "graph", as keywords of `Hints`."""
    how: dict[str, Any] = {"strict": _is_protected(kind, mechanism, part)}
    procedure = procedure_for(kind, mechanism.name)
    if procedure.takes == "records":
        how["wants_times"] = procedure.reads_times(getattr(mechanism, "time_step", None))
    if by := getattr(mechanism, "by", None):
        is_timed = any(key in TIME_UNITS for key in key_names(by))
        how |= columns_for(by, item_table) | {
            "wants_times": is_timed or "first_day" in mechanism.given()
        }
    if kind == "actions" and "person" in procedure.units:
        how["values"] = "unused" if mechanism.bounds.value_min is None else "optional"
    if kind == "game" and "person" in procedure.units:
        how["stands_in"] = True  # or the last person's leaving would cause a refusal
    if kind == "graph":
        how["values"] = "unused"
    return how


def columns_for(by: Any, item_table: ItemTable | None) -> dict[str, Any]:
    """The further columns that counts by any such keys need, likewise."""
    if not by:
        return {}
    extra = table_keys(key_names(by), item_table.frame if item_table else None)
    return {"extra": extra, "extra_are_keys": True}


def given_input(
    data: Any, mechanism: Mechanism | None, item_table: ItemTable | None = None
) -> "QuadraticGame | Actions | Records | Graph":
    """The input of a release from Python. A frame is read as the command reads its file."""
    if isinstance(data, Records | Graph | Actions):
        return data
    from netgame.game.game import QuadraticGame  # which loads SciPy's solvers

    if isinstance(data, QuadraticGame):
        return data
    is_graph = holds_ties(data) or _asks_for_graph(data, mechanism)
    kind = "graph" if is_graph else "actions"
    if mechanism is None or mechanism.name not in offered(kind):
        return given_graph(data) if is_graph else given_table(data)
    if not is_graph and mechanism.name in offered("graph") and not mechanism.delta:
        raise InputError(
            f"{mechanism_option(mechanism.name)} needs {option('delta')} for a table. If these are "
            "ties, give what netgame.read_graph(…, strict=True) returns instead: read as a table, "
            "a person is not protected where others' rows name them."
        )
    how = reading_for(kind, mechanism, "graph" if is_graph else "table", item_table)
    hints = Hints(**how, for_graph=is_graph)
    return given_to_release(data, hints, as_records="wants_times" in how)


def read_table_file(
    path: PathLike,
    mechanism: Any,
    item_table: ItemTable | None,
    told: Mapping[str, Any],
    check: Callable[[Records], None] | None = None,
) -> Records | SplitRecords:
    """A table of any size from Python. `told` is for `read_records`, `check` for `load_split`."""
    procedure = offered("actions").get(getattr(mechanism, "name", ""))
    if not (procedure and procedure.sums_people and mechanism.delta):
        raise InputError(
            "A path is taken only as a table for Totals or Synthetic, with a delta. Otherwise give "
            "what netgame.read_records, read_actions or read_graph returns, with strict=True."
        )
    how = reading_for("actions", mechanism, "table", item_table)
    items = item_table.frame.index if item_table else None
    return load_split(path, told_hints(told, **how, item_list=items), notebook_progress, check)


def _asks_for_graph(data: Any, mechanism: Mechanism | None) -> bool:
    """A mechanism that takes both has a delta for a table, and a frame of ties has a source."""
    if mechanism is None or mechanism.name not in offered("graph"):
        return False
    if mechanism.name not in offered("actions"):
        return True
    return not mechanism.delta and is_frame(data) and any(map(names_source, names_of(data)))


def with_reading(
    card: Card, mechanism: Mechanism, parts: Mapping[str, Actions | Records | SplitRecords | Graph]
) -> Card:
    """A formal card with how its "table" and its "graph" were read. A guess is refused."""
    found = {part: data.provenance.reading for part, data in parts.items()}
    readings = {part: reading for part, reading in found.items() if reading and card.formal}
    caveats = []
    for part, reading in readings.items():
        if not _is_protected(card.input, mechanism, part):
            continue
        if reading.guessed:
            raise InputError(_guess_refusal(part, reading.guessed))
        caveats.append(_OPENED if reading.is_strict else _ACCEPTED)
        if reading.choices.get("quotes") == "multiline":
            caveats.append(_MULTILINE)
    for caveat in dict.fromkeys(caveats):
        card = card.admitting(caveat)
    choices = {part: dict(sorted(one.choices.items())) for part, one in readings.items()}
    return replace(card, reading=choices or None)


def _is_protected(kind: str, mechanism: Mechanism, part: str) -> bool:
    """Whether the release has a guarantee for the "table" or the "graph"."""
    left_open = {"edge": "table", "benefit": "graph"}.get(str(mechanism.unit))
    has_guarantee = procedure_for(kind, mechanism.name).has_guarantee
    return has_guarantee and mechanism.is_formal and part != left_open


def _guess_refusal(part: str, guessed: tuple[str, ...]) -> str:
    names = dict.fromkeys("columns" if name == "person" else name for name in guessed)
    return (
        f"The {part}'s reading was guessed from its records ({', '.join(names)}), where one record "
        "can change it. Under a guarantee, read it again with strict=True, and give those keywords."
    )


def is_mostly_dropped(data: Any) -> bool:
    """Whether reading lost so many records, values or times that a flag is probably wrong."""
    reading = data.provenance.reading
    if not (dropped := reading and reading.dropped):
        return False
    kept = data.tie_count if isinstance(data, Graph) else getattr(data, "entries", None)
    total = (len(data) if kept is None else kept) + dropped.get("records", 0)
    return bool(2 * max(dropped.values()) > total)
