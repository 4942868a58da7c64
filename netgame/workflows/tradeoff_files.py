"""A trade-off's files: its record and its report."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from netgame.io.atomic import PathLike, atomic_folder, check_output
from netgame.io.json_files import write_json
from netgame.report.tradeoff_page import tradeoff_page

_RECORD, _REPORT = "tradeoff.json", "report.html"


def check_tradeoff_output(folder: PathLike, *inputs: PathLike | None) -> None:
    """Refuse, before long work, a folder that cannot take the files or where they hit an input."""
    check_output(folder, *inputs, folder=True)
    for name in (_RECORD, _REPORT):
        check_output(Path(folder, name), *inputs)


def write_tradeoff(record: Mapping[str, Any], folder: PathLike) -> None:
    """Write `Tradeoff.to_record()` as tradeoff.json and report.html, both or neither."""
    with atomic_folder(folder) as scratch:
        write_json(scratch / _RECORD, record)
        (scratch / _REPORT).write_text(tradeoff_page(record), encoding="utf-8")
