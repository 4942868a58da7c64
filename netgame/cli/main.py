"""The `netgame` command: registers the commands, and turns errors into messages and exit codes.

Command modules import the library inside their functions, which keeps `--help` quick.
"""

import io
import signal
import sys
from collections.abc import Sequence
from functools import cache
from typing import Annotated, Any

import typer

from netgame.cli.audit import audit, roa, tradeoff
from netgame.cli.compiled import keep_compiled_programs
from netgame.cli.console import notices_on_stderr, progress_in_pipes, say
from netgame.cli.demo import demo
from netgame.cli.fit import fit
from netgame.cli.games import intervene, key_players, simulate, solve
from netgame.cli.help import group_help
from netgame.cli.identify import identify
from netgame.cli.learn import learn, score
from netgame.cli.ledger import ledger, statement
from netgame.cli.models import model
from netgame.cli.release import release
from netgame.cli.yelp import yelp
from netgame.errors import InputError, NetgameError
from netgame.io.stopping import clean_stop
from netgame.options import on_command_line
from netgame.version import VERSION

app = typer.Typer(
    name="netgame",
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
app.command()(demo)
app.command()(learn)
app.command()(score)
app.command()(identify)
app.command()(audit)
app.command()(tradeoff)
app.command()(roa)
app.add_typer(release, name="release")
app.command()(statement)
app.command()(simulate)
app.command()(solve)
app.command()(fit)
app.command()(key_players)
app.command()(intervene)
app.command()(yelp)
app.add_typer(ledger, name="ledger")
app.add_typer(model, name="model")
group_help(app)

_PATH_MISTAKES = (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError)


def _show_version(wanted: bool) -> None:
    if wanted:
        say(f"netgame {VERSION}")
        raise typer.Exit


@app.callback()
def _netgame(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version."),
    ] = False,
) -> None:
    """Measure and reduce how much of a social network leaks from published behaviour.

    Results go to stdout, as one object under --json; notices and progress go to stderr. Output
    appears whole or not at all. The exit code is 0 on success, 2 for bad input, 3 for a refused
    budget, 4 for an audit over --max-precision or of copied rows, 5 for one that is inconclusive,
    130 after Ctrl-C, and 1 for anything else.

    \b
    Examples:
      netgame demo
      netgame audit reviews.csv --truth friends.csv --out audit
      netgame tradeoff reviews.csv --truth friends.csv --max-precision 0.05 --out choice
      netgame learn reviews.csv --top 1000 --out ties.csv
      netgame simulate --users 200 --games 50 --seed 1 --out game
    """


@cache
def _command() -> Any:
    """Typer would build it again for each run, which takes longer than a small job."""
    return typer.main.get_command(app)


def run(arguments: Sequence[str]) -> int:
    """Run one command line and return its exit code."""
    token = on_command_line.set(True)
    try:
        with notices_on_stderr():
            _command().main(list(arguments), prog_name="netgame")
    except SystemExit as stop:
        if stop.code == 128 + signal.SIGINT:
            say("Interrupted.", err=True)
        if isinstance(stop.__context__, BrokenPipeError):  # as when the help is piped to head
            return 0
        return int(stop.code or 0)
    except NetgameError as error:
        say(f"error: {error}", err=True)
        return error.exit_code
    except _PATH_MISTAKES as error:
        say(f"error: {error.filename}: {error.strerror}. Check the path.", err=True)
        return InputError.exit_code
    except OSError as error:
        say(f"error: {error}", err=True)
        return 1
    except MemoryError:
        say("error: The machine ran out of memory. Use fewer users or items.", err=True)
        return 1
    finally:
        on_command_line.reset(token)
    return 0


def main() -> None:
    """The console script. A closed terminal or a request to terminate cleans up as Ctrl-C does."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a console may lack a character, such as ≥
            stream.reconfigure(errors="backslashreplace")
    keep_compiled_programs()
    with clean_stop(), progress_in_pipes():
        sys.exit(run(sys.argv[1:]))
