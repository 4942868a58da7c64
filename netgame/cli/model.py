"""`netgame model`: the commands for published graph models."""

import typer

model = typer.Typer(no_args_is_help=True, help="Measure and reduce what a graph model leaks.")
