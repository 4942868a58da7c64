"""What commands print: results on stdout; notices, progress and errors on stderr."""

import json
import logging
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from typing import Any

import typer

from netgame.cli.progress_lines import ProgressLines
from netgame.feedback import Progress, RunNotes, log, run_notes, with_unused_columns
from netgame.io.stored import plain

# Exit codes of a gate.
OVER_THE_LIMIT = 4
INCONCLUSIVE = 5

_CONTROLS = {code: f"\\x{code:02x}" for code in [*range(32), *range(127, 160)] if code != 10}
_lines: ContextVar[ProgressLines | None] = ContextVar("lines", default=None)


def say(text: str, *, err: bool = False) -> None:
    """Print text as it is. Control characters in users' ids never reach the terminal."""
    stream = sys.stderr if err else sys.stdout
    try:
        typer.echo(text.translate(_CONTROLS), file=stream)
    except BrokenPipeError:  # the reader has seen enough; Python must not complain at exit either
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def show_result(as_json: bool, record: Mapping[str, Any], text: str) -> None:
    """Print a command's result: one JSON object under --json, plain sentences otherwise.

    It goes to stderr if the command's data went to stdout.
    """
    shown = json.dumps(plain(with_unused_columns(record)), allow_nan=False) if as_json else text
    say(shown, err=(run_notes.get() or RunNotes()).has_data_on_stdout)


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        with suppress(OSError):  # a closed pipe must not stop a release that is paid for
            say(prefix + record.getMessage(), err=True)


def confirm_spending() -> None:
    """Ask the owner, if one is at the terminal."""
    if sys.stdin and sys.stdin.isatty():
        typer.confirm("Spend the budget all the same?", abort=True, err=True)


@contextmanager
def notices_on_stderr() -> Iterator[None]:
    """Show the library's notices while a command runs."""
    handler, level = _Notices(), log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    token = run_notes.set(RunNotes())
    try:
        yield
    finally:
        run_notes.reset(token)
        log.removeHandler(handler)
        log.setLevel(level)


@contextmanager
def progress_in_pipes() -> Iterator[None]:
    """Unless stderr is a terminal, say there now and then how far the command has come."""
    if sys.stderr is None or sys.stderr.isatty():
        yield
        return
    token = _lines.set(lines := ProgressLines())
    try:
        with lines.written_to(partial(say, err=True)):
            yield
    finally:
        _lines.reset(token)


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """A progress callback that draws a bar for each running task, or feeds `progress_in_pipes`.

    A terminal that is closed ends only the bars, since the work may be a release that is paid for.
    """
    if not sys.stderr.isatty():
        lines = _lines.get() or ProgressLines()
        yield lines.advance
        lines.end_tasks()
        return
    from rich import progress as rich
    from rich.console import Console

    columns = (
        rich.TextColumn("{task.description}", markup=False),
        rich.BarColumn(),
        rich.TaskProgressColumn(),
        rich.TimeElapsedColumn(),
        rich.TextColumn("left:"),
        rich.TimeRemainingColumn(),
    )
    tasks: dict[str, rich.TaskID] = {}
    console = Console(file=sys.stderr, markup=False, highlight=False)
    bars = rich.Progress(
        *columns, console=console, transient=True, redirect_stdout=False, speed_estimate_period=3600
    )

    def advance(task: str, done: int, total: int) -> None:
        with suppress(OSError):
            if task not in tasks:
                tasks[task] = bars.add_task(task, total=total)
            bars.update(tasks[task], completed=done, total=total)
            if done >= total:
                bars.remove_task(tasks.pop(task))

    with suppress(OSError):
        bars.start()
    try:
        yield advance
    finally:
        with suppress(OSError):
            bars.stop()
