"""How the library talks while it works: notices through `logging`, progress by callback."""

import logging
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

log = logging.getLogger("netgame")
"""`info` says what was understood or chosen; `warning` says what was dropped or is doubtful."""

Progress = Callable[[str, int, int], None]
"""Called with a task's name, the steps done and the steps in all."""

ProgressShown = Callable[[], AbstractContextManager[Progress]]
"""Shows progress for the length of a block, and so never during a question to the owner."""


@dataclass
class RunNotes:
    """What reading and writing have to tell the command that they work for."""

    unused_columns: dict[str, list[str]] = field(default_factory=dict)  # of each file read
    has_data_on_stdout: bool = False


run_notes: ContextVar[RunNotes | None] = ContextVar("run_notes", default=None)


def one_line(text: object) -> str:
    """A user's name for something, escaped so that it cannot pass for a line of netgame's own."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


def unused_columns(path: object = None) -> list[str]:
    """The columns that the running command has not used: of one file that it read, or of all."""
    by_file = (run_notes.get() or RunNotes()).unused_columns
    return [name for file, names in by_file.items() if file == str(path or file) for name in names]


def with_unused_columns(record: Mapping[str, Any]) -> dict[str, Any]:
    """A command's result, with the columns that it left unused if it read a table or a graph."""
    has_read = (run_notes.get() or RunNotes()).unused_columns
    return {**record, "unused_columns": unused_columns()} if has_read else dict(record)


@contextmanager
def quietly(below: int = logging.WARNING) -> Iterator[None]:
    """Drop lesser notices, as those about a table that netgame made for itself."""

    def is_wanted(record: logging.LogRecord) -> bool:
        return record.levelno >= below

    log.addFilter(is_wanted)
    try:
        yield
    finally:
        log.removeFilter(is_wanted)


@contextmanager
def held_notices() -> Iterator[list[logging.LogRecord]]:
    """Collect notices without showing them. `log.handle` shows one later."""
    held: list[logging.LogRecord] = []

    def hold(record: logging.LogRecord) -> bool:
        held.append(record)
        return False

    log.addFilter(hold)
    try:
        yield held
    finally:
        log.removeFilter(hold)


def no_progress(task: str, done: int, total: int) -> None:
    """The progress callback that shows nothing."""


def expected_count(count: float) -> str:
    """A mean number of right guesses. One below 2 keeps its fraction."""
    return f"{count:,.{0 if count >= 2 else decimals_for(count, least=1)}f}"


def decimals_for(number: float, least: int) -> int:
    """So many decimals that a small number does not read as zero."""
    return max(least, math.ceil(-math.log10(number))) if number > 0 else least
