"""An encoder's folder: encoder.npz (a JSON record and named arrays) and card.json."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from netgame.errors import InputError
from netgame.io.array_files import read_arrays, write_arrays
from netgame.io.content import PathLike, blaming
from netgame.io.saving import (
    CARD_FILE,
    atomic_folder,
    check_output,
    require_space,
    sha256_of,
)
from netgame.io.stored import write_json
from netgame.io.switch import taken
from netgame.models.encoder import Encoder, weight_shapes
from netgame.models.pretraining_settings import Architecture
from netgame.options import spelled
from netgame.privacy.accounting import now
from netgame.privacy.card import Card
from netgame.privacy.publish import (
    read_card,
    require_nothing_confidential,
    verify_release,
    write_paid,
)

ENCODER_FILE = "encoder.npz"
ENCODER_FILES = (ENCODER_FILE, CARD_FILE)


def write_encoder(encoder: Encoder, folder: PathLike) -> Card:
    """Write the encoder and its card, both or neither.

    Args:
        encoder: From `pretrain_encoder`.
        folder: For encoder.npz and card.json. An encoder that is there is never replaced.

    Returns:
        The card as written, with the file's hash.

    Examples:
        >>> tiny = ng.Pretraining(method="gcc", steps=3, batch=16, view_size=8, width=8, rounds=1)
        >>> encoder = ng.pretrain_encoder(friends, tiny)
        >>> ng.write_encoder(encoder, "encoder").file
        'encoder.npz'
    """
    return train_into(folder, lambda: encoder, encoder.architecture)


def train_into(
    folder: PathLike, train: Callable[[], Encoder], sizes: Architecture, *inputs: PathLike | None
) -> Card:
    """Call `train` once the folder has proved writable, so that no budget is spent in vain."""
    if found := taken(Path(folder), ENCODER_FILES):
        raise InputError(f"{folder} already holds {found[0]}, which would be lost. Name another.")
    check_output(folder, folder=True)
    require_nothing_confidential(folder, *inputs)
    require_space(folder, 4 * sum(map(math.prod, weight_shapes(sizes).values())))
    with atomic_folder(folder, reserved=ENCODER_FILES) as scratch:
        return write_paid(partial(_write, train()), scratch)


def _write(encoder: Encoder, folder: Path) -> Card:
    file = folder / ENCODER_FILE
    write_arrays(file, encoder.to_record(), encoder.weights)
    card = replace(encoder.card, file=ENCODER_FILE, sha256=sha256_of(file), created=now())
    write_json(folder / CARD_FILE, card.to_record())
    return card


def read_encoder(folder: PathLike) -> Encoder:
    """Read an encoder, and check it against its card.

    Args:
        folder: As `write_encoder` or `netgame model pretrain` wrote it.

    Returns:
        The encoder.

    Examples:
        >>> tiny = ng.Pretraining(method="gcc", steps=3, batch=16, view_size=8, width=8, rounds=1)
        >>> encoder = ng.pretrain_encoder(friends, tiny)
        >>> card = ng.write_encoder(encoder, "encoder")
        >>> ng.read_encoder("encoder").card.mechanism
        'gcc'
    """
    if missing := [name for name in ENCODER_FILES if not Path(folder, name).is_file()]:
        raise InputError(
            f"{folder} has no {missing[0]}. Give the folder that "
            f"{spelled('netgame model pretrain', 'write_encoder')} wrote."
        )
    card, file = read_card(folder), Path(folder, ENCODER_FILE)
    verify_release(card, file)
    record, weights = read_arrays(file)
    with blaming(file):
        return Encoder.from_record(record, weights, card)
