"""A release's folder: writing the data whole with its card, and reading both back."""

import errno
import logging
import os
import re
import shutil
import signal
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from netgame.data.graph import Graph
from netgame.data.records import Records
from netgame.data.table import Actions
from netgame.errors import InputError, NetgameError, require_choice
from netgame.feedback import Progress, ProgressShown, log, no_progress, quietly
from netgame.io.cells import Hints, Table
from netgame.io.content import PathLike, blaming, split_part
from netgame.io.formats.storage import write_parquet
from netgame.io.graphs import read_graph
from netgame.io.load import open_table
from netgame.io.parsing import unescape
from netgame.io.saving import (
    CARD_FILE,
    atomic_file,
    atomic_folder,
    check_output,
    holds_card,
    labels_path,
    lies_within,
    require_space,
    sha256_of,
)
from netgame.io.stored import read_json, write_json
from netgame.io.switch import taken
from netgame.io.tables import load_logged
from netgame.io.write import write_actions, write_frame
from netgame.options import option
from netgame.privacy.accounting import Copy, Entry, now
from netgame.privacy.card import Card
from netgame.privacy.ledger import Ledger, note_copy
from netgame.privacy.mechanism import Released
from netgame.privacy.pseudonyms import read_key
from netgame.privacy.result import Release, require_unchanged, sealed

FORMATS = ("csv", "npy", "parquet")
_NAMES = (*(f"release.{format}" for format in FORMATS), "release.labels.json", CARD_FILE)
_CONFIDENTIAL_HEAD = re.compile(rb'{\s*"format": "netgame\.|user_a,user_b,\w|user,pseudonym')
_SAMPLE_ROWS = 2000
_SMALLEST = 1000  # bytes; a release without rows is shorter
_BYTES_PER_CELL = {"csv": 22, "npy": 8, "parquet": 10}  # of noisy floats, roughly


def write_release(
    release: Release, folder: PathLike, *, format: str = "csv", key: PathLike | None = None
) -> Release:
    """Save a release with its card, both or neither. It charges nothing again.

    The ledger of a labelled release is told where it lies. A rerun's files are copied from there.

    Args:
        release: From `release`, unchanged.
        folder: The folder to publish. A release that is there is never replaced.
        format: "csv", "parquet" or, for a full table, "npy".
        key: A file outside the folder for the key to any pseudonyms; by default FOLDER.key.csv.

    Returns:
        The release as a recipient reads it, with the file's hash on its card. Audit this one: a
            statement takes no other's audit.

    Examples:
        >>> made = ng.release(plays, ng.Reassign(epsilon=2), ids_are_public=True)
        >>> ng.write_release(made, "release").card.file
        'release.csv'
    """
    if not isinstance(release, Release):
        raise InputError(
            f"This {type(release).__name__} has no card. Give what netgame.release returns."
        )
    require_unchanged(release)
    if not release.card.parameters.get("pseudonyms") and key is not None:
        raise InputError(
            f"The release has no pseudonyms, and so no key. Leave out {option('key')}."
        )
    output = Output(folder, format, key, ledger=release._ledger)
    if release.is_rerun:
        output.give_back(release.card.charge)
        if release.key is not None and not output.key_file.exists():  # the first file has gone
            output.write_key(release.key)
    else:
        with quietly(), output.opened(release.card, release.key is not None) as scratch:
            with output.reserved(release, scratch):
                pass  # it was paid for when it was made
            output.write(release, scratch)
    with quietly(logging.ERROR):
        saved = read_release(folder)
    return replace(saved, key=release.key, is_rerun=release.is_rerun, _ledger=release._ledger)


def read_release(folder: PathLike, *, key: PathLike | None = None) -> Release:
    """Read a release, and check its file against its card.

    Args:
        folder: As `write_release` or `netgame release` wrote it.
        key: The file with the key to its pseudonyms.

    Returns:
        The release.

    Examples:
        >>> saved = ng.write_release(ng.release(plays, ng.Trim(keep_records=1)), "release")
        >>> len(ng.read_release("release").data)
        5
    """
    card = read_card(Path(folder, CARD_FILE))
    data = read_released(Path(folder, str(card.file)), card)
    if key is None:
        return sealed(Release(data, card))
    users = read_key(Path(key))
    return sealed(Release(data, card, pd.Series(users.index, users.to_numpy())))


def read_card(path: PathLike) -> Card:
    """Read a release's card.

    Args:
        path: card.json, or the folder that holds it.

    Returns:
        The card.

    Examples:
        >>> saved = ng.write_release(ng.release(plays, ng.Trim(keep_records=1)), "release")
        >>> ng.read_card("release")
        Card(trim: no guarantee)
    """
    file = Path(path, CARD_FILE) if Path(path).is_dir() else path
    record = read_json(file)
    with blaming(file):
        return Card.from_record(record)


@dataclass(frozen=True)
class Output:
    """Where a release is written. `make_release` calls these steps in order."""

    folder: PathLike
    format: str = "csv"
    key: PathLike | None = None  # the file for the key to any pseudonyms
    inputs: tuple[PathLike | None, ...] = ()  # files that must be neither replaced nor published
    progress: ProgressShown = lambda: nullcontext(no_progress)
    ledger: Ledger | None = None  # of a labelled release, to be told where it is saved

    @property
    def key_file(self) -> Path:
        """By default it lies beside the folder."""
        return Path(self.key or f"{Path(self.folder).resolve()}.key.csv")

    def check(self, card: Card) -> None:
        """Refuse an output that cannot take this release. Writes nothing."""
        folder = self.folder
        require_choice("format", self.format, FORMATS)
        if self.format == "npy" and not card.is_full_table:
            raise InputError(
                f"{option('format', 'npy')} holds a full table, and {card.mechanism} releases a "
                f"list. Use {option('format', 'csv')} or {option('format', 'parquet')}."
            )
        check_output(folder, *self.inputs, folder=True, public=True)
        for name in _NAMES:
            check_output(Path(folder, name), *self.inputs, public=True)
        if found := taken(Path(folder), _NAMES):
            raise InputError(
                f"{folder} already holds a release ({found[0]}), and drawing it again would cost "
                "privacy again. Use that release, or name another folder."
            )
        require_nothing_confidential(folder, *self.inputs)
        cells = (card.users or 0) * (card.items or 0) if card.is_full_table else 0
        require_space(folder, cells * _BYTES_PER_CELL[self.format])

    @contextmanager
    def opened(self, card: Card, has_key: bool) -> Iterator[Path]:
        """A scratch folder, whose files all appear in the release's folder when the block ends."""
        self.check(card)
        if has_key:
            self._check_key_file()
        with atomic_folder(self.folder, reserved=_NAMES, public=True) as scratch:
            yield scratch

    @contextmanager
    def reserved(self, made: Release, scratch: Path) -> Iterator[None]:
        """Hold room for the release while it is paid for, which shows a quota or a full disk.

        Any key is written first, since a paid release could not be audited without it.
        """
        size = _bytes_of(made.data, self.format)
        require_space(self.folder, size)
        with tempfile.TemporaryFile(dir=scratch.parent) as holder:
            self._allocate(holder.fileno(), size)
            if made.key is not None:
                self.write_key(made.key)
            try:
                yield
            except BaseException:
                if made.key is not None:
                    self.key_file.unlink()
                raise

    def write(self, made: Release, scratch: Path) -> Release:
        """Write the data and its card, which then has the file's hash."""
        name = f"release.{self.format}"
        created = made.card.created if made.card.charge else now()

        def write_into(folder: Path) -> Card:
            with self.progress() as progress:
                _write_data(made.data, file := folder / name, progress)
            labels = sha256_of(labels_path(file)) if self.format == "npy" else None
            card = replace(
                made.card, file=name, created=created, sha256=sha256_of(file), labels_sha256=labels
            )
            write_json(folder / CARD_FILE, card.to_record())
            return card

        card = write_paid(write_into, scratch)
        self._note(card, scratch, made.key is not None)
        return Release(made.data, card, made.key)

    def write_key(self, key: pd.Series) -> None:
        """Write each user's pseudonym to a new file outside the folder."""
        self._check_key_file()
        write_frame(pd.DataFrame({"user": key.index, "pseudonym": key.to_numpy()}), self.key_file)

    def give_back(self, token: str | None) -> None:
        """Copy here the ledger's release with this token, and its key, unless they are here."""
        assert self.ledger is not None
        state = self.ledger.read()
        entries = [one for one in (*state.charges, *state.unguaranteed) if one.token == token]
        saved = list(saved_copies(self.ledger, entries, self))
        if not saved:
            raise InputError("The first release's files have gone. Make the release again.")
        first, card = next((one for one in saved if one[0].format == self.format), saved[0])
        if first.format != self.format:
            raise InputError(
                f"The release with this label was saved as {first.format}, and a rerun gives back "
                f"the same bytes. Nothing was charged. Give {option('format', first.format)}."
            )
        needs_key = first.key is not None and first.key != self.key_file
        if needs_key:
            self._check_key_file()
        with ExitStack() as stack:
            if first.folder == self.folder:
                require_nothing_confidential(self.folder, *self.inputs)
                place = Path(self.folder)
            else:
                place = stack.enter_context(self.opened(card, has_key=False))
                for name in files_of(card):
                    shutil.copyfile(Path(first.folder, name), place / name)
                verify_release(card, place / str(card.file))
            if needs_key:
                with atomic_file(self.key_file, "wb") as stream:
                    stream.write(first.key_file.read_bytes())
            self._note(card, place, first.key is not None)

    def _note(self, card: Card, place: Path, has_key: bool) -> None:
        """Tell the ledger of the release in `place`. It is paid for, so a failure only warns."""
        if self.ledger is None:
            return
        copy = Copy(_path_from(self.ledger, self.folder), sha256_of(place / CARD_FILE))
        try:
            if has_key:
                key = _path_from(self.ledger, self.key_file)
                copy = replace(copy, key=key, key_sha256=sha256_of(self.key_file))
            note_copy(self.ledger, card.charge, copy)
        except (OSError, NetgameError) as error:
            log.warning(f"The ledger could not note {self.folder} for a rerun to find: {error}")

    def _check_key_file(self) -> None:
        path, key = self.key_file, option("key")
        if lies_within(path, self.folder):
            raise InputError(
                f"{path} would be published with the release. Give {key} another folder."
            )
        if path.exists():
            raise InputError(
                f"{path} exists, and may be another release's key. Give {key} a new file."
            )
        check_output(path)

    def _allocate(self, descriptor: int, size: int) -> None:
        try:
            if hasattr(os, "posix_fallocate"):
                os.posix_fallocate(descriptor, 0, size + 1)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise InputError(
                    f"There is no room for {size / 1e6:,.2f} MB in {self.folder} "
                    f"({error.strerror}). Nothing was charged. Make room, or name a folder on "
                    "another disk."
                ) from None


def saved_copies(
    ledger: Ledger, entries: list[Entry], wanted: Output | None
) -> Iterator[tuple[Output, Card]]:
    """The places where these releases still are, byte for byte, and their cards.

    The `wanted` place is tried first, as a release may have been moved there, and then the newest.
    Each has a `key` only if that too is unchanged.
    """
    home = ledger.path.resolve().parent
    copies = [copy for entry in entries if entry.origin for copy in entry.origin.copies][::-1]
    folders: list[PathLike] = [wanted.folder] if wanted else []
    folders += [(home / copy.folder).resolve() for copy in copies]
    keys = [wanted.key_file] if wanted else []
    keys += [(home / copy.key).resolve() for copy in copies if copy.key]
    for folder in folders:
        with suppress(InputError, OSError):
            digest = sha256_of(Path(folder, CARD_FILE))
            if same := [copy for copy in copies if copy.card_sha256 == digest]:
                card = read_card(folder)
                verify_release(card, file := Path(folder, str(card.file)))
                digests = {copy.key_sha256 for copy in same}
                whole = (key for key in keys if key.is_file() and sha256_of(key) in digests)
                yield Output(folder, file.suffix[1:], next(whole, None)), card


def files_of(card: Card) -> set[str]:
    """The names of the files that a saved release with this card consists of."""
    labels = {labels_path(str(card.file)).name} if str(card.file).endswith(".npy") else set()
    return {CARD_FILE, str(card.file), *labels}


def _path_from(ledger: Ledger, path: PathLike) -> str:
    real = os.path.realpath(path)
    try:
        return os.path.relpath(real, ledger.path.resolve().parent)
    except ValueError:  # on another drive
        return real


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Finish writing what is paid for, even under Ctrl-C or when the terminal closes."""

    def carry_on(*_: object) -> None:
        log.warning("The release is paid for, so it is being written first.")

    with ExitStack() as handlers:
        if threading.current_thread() is threading.main_thread():  # the only one that gets signals
            for name in {"SIGINT", "SIGTERM", "SIGHUP"} & signal.Signals.__members__.keys():
                number = signal.Signals[name]
                handlers.callback(signal.signal, number, signal.signal(number, carry_on))
        yield


def write_paid(write: Callable[[Path], Card], scratch: Path) -> Card:
    """Write what cannot be drawn again. If the disk fails, it is saved among temporary files."""
    try:
        return write(scratch)
    except OSError as error:
        rescue = Path(tempfile.mkdtemp(prefix="netgame-release-"))
        try:
            write(rescue)
        except BaseException:
            shutil.rmtree(rescue)
            raise
        raise NetgameError(
            f"Writing failed ({error}), so the files are in {rescue} instead. Move them from "
            "there: running the command again would cost privacy again."
        ) from None


def require_nothing_confidential(folder: PathLike, *inputs: PathLike | None) -> None:
    """Refuse a folder to publish that holds an input, or a confidential file of netgame's."""
    held = [split_part(given)[0] for given in inputs if given]
    held = [path for path in held if lies_within(path, folder)]
    if found := next(iter(held), None) or next(_confidential_files(Path(folder)), None):
        raise InputError(
            f"{folder} holds {found}, which would be published with the release. Give the release "
            f"a folder of its own, such as {Path(folder, 'release')}."
        )


def _confidential_files(folder: Path) -> Iterator[Path]:
    """Ledgers, reports, games, guessed ties and keys. Killed runs' files are cleared later."""
    for file in folder.rglob("*"):
        is_hidden = any(part.startswith(".netgame-") for part in file.relative_to(folder).parts)
        if file.is_file() and not is_hidden and not holds_card(file.parent):
            with suppress(OSError), file.open("rb") as stream:
                if _CONFIDENTIAL_HEAD.match(stream.read(100)):
                    yield file


def _bytes_of(released: Released, format: str) -> int:
    """About the most that the file can take, judged from evenly spaced rows."""
    if isinstance(released, Actions):
        ids = len("".join([*released.users, *released.items]).encode(errors="replace"))
        return int(released.values.size * _BYTES_PER_CELL[format] + 2 * ids)
    rows = _listed(released)
    step = len(rows) // _SAMPLE_ROWS + 1
    return int(1.2 * step * len(rows.iloc[::step].to_csv(index=False).encode(errors="replace")))


def _write_data(released: Released, path: Path, progress: Progress) -> None:
    if path.suffix == ".parquet":
        write_parquet(_listed(released), path, progress)
    elif isinstance(released, Actions):
        write_actions(released, path, progress=progress)
    else:
        write_frame(_listed(released), path, progress=progress)


def _listed(released: Released) -> pd.DataFrame:
    """A row for each tie, record or cell. Ids are held as codes, and values are not copied."""
    if isinstance(released, pd.DataFrame):
        return released
    users = released.users
    if isinstance(released, Graph):
        first, second, _ = released.edges()
        order = np.lexsort((second, first))
        ends = {"user_a": _ids(first[order], users), "user_b": _ids(second[order], users)}
        return pd.DataFrame(ends)
    if isinstance(released, Actions):
        height, width = released.shape
        rows = np.repeat(np.arange(height, dtype=np.min_scalar_type(-height)), width)
        columns = np.tile(np.arange(width, dtype=np.min_scalar_type(-width)), height)
        values = released.rows(0, height).ravel()
    else:
        rows, columns, values = released.rows, released.columns, released.values
    cells = {"user": _ids(rows, users), "item": _ids(columns, released.items), "value": values}
    if (times := getattr(released, "times", None)) is not None:
        cells["time"] = _moments(times)
    return pd.DataFrame(cells, copy=False)


def _moments(times: np.ndarray) -> pd.Categorical:
    """Rounded times as dates, with the time of day unless all are at midnight."""
    codes, seconds = pd.factorize(times)
    form = "%Y-%m-%dT%H:%M:%S" if (seconds % 86400).any() else "%Y-%m-%d"
    return _ids(codes, pd.to_datetime(seconds, unit="s").strftime(form))


def _ids(codes: np.ndarray, ids: pd.Index) -> pd.Categorical:
    return pd.Categorical.from_codes(codes, ids.astype(object))


def verify_release(card: Card, release_path: PathLike) -> None:
    """Refuse a file that is not, byte for byte, the one that `card` was written for."""
    labels = labels_path(Path(release_path))
    for file, digest in ((release_path, card.sha256), (labels, card.labels_sha256)):
        if (digest or file is release_path) and sha256_of(file) != digest:
            raise InputError(
                f"{file} is not the file that the card describes: its SHA-256 differs. "
                "Give the unedited release, and the card that was written with it."
            )
    if str(card.file).endswith(".npy") and card.labels_sha256 is None:
        log.warning(f"This card is too old to vouch for {labels}, which names the release's rows.")


def read_released(file: Path, card: Card) -> Released:
    """What the file that a card was written for holds. It may have no rows."""
    verify_release(card, file)
    if card.input == "graph":
        return read_graph(file)
    if card.mechanism in ("totals", "statistics"):
        return _read_figures(file, card.counted_by)
    if file.stat().st_size < _SMALLEST and not (card.is_full_table or _has_rows(file)):
        return Records.from_columns([], [])
    return load_logged(file, Hints(wants_times=True), "mean")


def _has_rows(file: Path) -> bool:
    return bool(getattr(open_table(file, Hints(for_graph=True)), "sample", True))


def _read_figures(file: Path, keys: list[str]) -> pd.DataFrame:
    table = open_table(file, Hints(header=True, strict=True))  # which may have no rows
    assert isinstance(table, Table)
    frame = table.load(list(range(table.width))).astype(object).set_axis(table.header, axis=1)
    frame = frame.mask(frame.isna() | frame.isin([""])).reset_index(drop=True)
    frame.columns = [*keys, *frame.columns[len(keys) :]]
    frame[keys] = frame[keys].fillna("")
    for name in () if table.own else keys or frame.columns.intersection(["item"]):
        frame[name] = frame[name].map(unescape, na_action="ignore")
    numbers = frame.columns.difference(keys or ["item", "period", "statistic"])
    return frame.astype(dict.fromkeys(numbers, float))
