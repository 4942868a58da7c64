"""The folders that audits and trade-offs write: a JSON record and its report.html, all or none."""

import os
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import tomli_w

from netgame.audit.result import Audit
from netgame.audit.without_ties import AuditWithoutTies
from netgame.errors import InputError
from netgame.feedback import with_unused_columns
from netgame.io.content import PathLike, read_bytes
from netgame.io.saving import atomic_folder, check_output
from netgame.io.stored import write_json
from netgame.io.write import write_frame
from netgame.report.pages import PAGES, audit_page, tradeoff_page

if TYPE_CHECKING:
    from netgame.audit.membership import PresenceAudit
    from netgame.audit.synthetic import SyntheticAudit
    from netgame.audit.tradeoff_result import Tradeoff
    from netgame.models.link_audit import ModelAudit

_REPORT, _EXPOSURE, SETTINGS = "report.html", "exposure.csv", "release.toml"


def write_audit(
    audit: "Audit | AuditWithoutTies | PresenceAudit | SyntheticAudit | ModelAudit",
    folder: PathLike,
    *,
    show_ids: bool = False,
    additions: Mapping[str, Any] | None = None,
    before: Audit | Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Write an audit as audit.json and report.html. Both are confidential.

    Args:
        audit: From `audit_ties`, `audit_without_ties`, `audit_presence`, `audit_synthetic` or
            `audit_model`.
        folder: Where they go. An earlier audit there is replaced.
        show_ids: Name the exposed users, and add exposure.csv.
        additions: Further keys for the record.
        before: The audit of a release's original, or its record, to show what the release changed.

    Returns:
        The contents of audit.json.

    Examples:
        >>> made = ng.release(reviews, ng.Totals(epsilon=8, delta=1e-6))
        >>> ng.write_audit(ng.audit_presence(made, reviews), "audit")["confidential"]
        True
    """
    if isinstance(audit, Audit | AuditWithoutTies):
        record = audit.to_record(show_ids=show_ids)
    elif type(audit).__name__ in PAGES:
        record = audit.to_record()
    else:
        raise InputError(
            f"This {type(audit).__name__} has no report. Give the result of audit_ties, "
            "audit_without_ties, audit_presence, audit_synthetic or audit_model."
        )
    record |= additions or {}
    if isinstance(audit, Audit):
        page = audit_page(record, before.to_record() if isinstance(before, Audit) else before)
    else:
        page = PAGES[type(audit).__name__](record)
    # An earlier audit's list of exposed users must not pass for this one's.
    stale = [_EXPOSURE] if Path(folder, "audit.json").is_file() else []
    with _report_folder("audit", folder, record, page, stale) as scratch:
        if show_ids and isinstance(audit, Audit):
            write_frame(audit.exposure.users, scratch / _EXPOSURE)
    return record


def write_tradeoff(tradeoff: "Tradeoff", folder: PathLike) -> dict[str, Any]:
    """Write tradeoff.json and report.html. Both are confidential.

    To make the recommended release, give `release` its `setting` and `pseudonyms`, with the same
    table and id lists.

    Args:
        tradeoff: From `find_tradeoff`.
        folder: Where they go. An earlier trade-off there is replaced.

    Returns:
        The contents of tradeoff.json.

    Examples:
        >>> choice = ng.find_tradeoff(reviews, friends, mechanisms=["totals"])
        >>> ng.write_tradeoff(choice, "choice")["verdict"] == choice.verdict
        True
    """
    check_report_output("tradeoff", folder)
    write_tradeoff_record(record := tradeoff.to_record(), folder, {})
    return record


def write_tradeoff_record(
    record: Mapping[str, Any], folder: PathLike, flags: Mapping[str, Any]
) -> None:
    """Write a trade-off's record and page, and the `flags` of the release that it recommends."""
    with _report_folder("tradeoff", folder, record, tradeoff_page(record), [SETTINGS]) as scratch:
        if flags:
            text = _settings(flags, folder)
            (scratch / SETTINGS).write_text(text, encoding="utf-8", errors="replace")


def check_report_output(kind: str, folder: PathLike, *inputs: PathLike | None) -> None:
    """Refuse, before long work, a folder that is unwritable or where an input would be lost."""
    check_output(folder, *inputs, folder=True)
    for name in (f"{kind}.json", _REPORT, _EXPOSURE if kind == "audit" else SETTINGS):
        check_output(Path(folder, name), *inputs)
    if kind == "tradeoff" and (file := Path(folder, SETTINGS)).exists():
        opening, _, rest = read_bytes(file).replace(b"\r\n", b"\n").partition(b"\n")
        if opening != _opening(rest).encode():
            raise InputError(
                f"{file} is your own or was edited, and would be lost. Move it, or name another "
                "folder."
            )


@contextmanager
def _report_folder(
    kind: str, folder: PathLike, record: Mapping[str, Any], page: str, stale: list[str]
) -> Iterator[Path]:
    with atomic_folder(folder, stale) as scratch:
        write_json(scratch / f"{kind}.json", with_unused_columns(record))
        (scratch / _REPORT).write_text(page, encoding="utf-8")
        yield scratch


def _settings(flags: Mapping[str, Any], folder: PathLike) -> str:
    comments = [
        "Use: netgame release actions ACTIONS --settings THIS_FILE --out release",
        "Paths start from this file's folder. Flags on the command line win.",
    ]
    flags = {
        name: _seen_from(folder, value) if isinstance(value, Path) else value
        for name, value in flags.items()
    }
    if flags.pop("ids-are-public", False):  # a declaration, which must not be made unseen
        comments.append("You told tradeoff that the table's ids are public. Tell release too.")
    text = "".join(f"# {line}\n" for line in comments) + tomli_w.dumps(flags)
    return f"{_opening(text.encode(errors='replace'))}\n{text}"


def _opening(rest: bytes) -> str:
    """The first line of release.toml, whose checksum tells whether the rest was edited."""
    checksum = zlib.crc32(rest)
    return f"# Chosen by netgame tradeoff, which replaces it unless you edit it ({checksum:08x})."


def _seen_from(folder: PathLike, file: Path) -> str:
    try:
        return os.path.relpath(file.resolve(), Path(folder).resolve())
    except ValueError:  # on another drive
        return str(file.resolve())
