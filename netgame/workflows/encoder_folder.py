"""An encoder's folder: encoder.npz (a JSON record and named arrays) and card.json."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from netgame.core.errors import InputError
from netgame.io.array_files import read_arrays, write_arrays
from netgame.io.atomic import PathLike, check_output
from netgame.io.durable import files_together, sha256_of, taken
from netgame.io.json_files import write_json
from netgame.models.encoder import Encoder
from netgame.privacy.budget import now
from netgame.privacy.card import Card
from netgame.workflows.publish import CARD_FILE, read_card, verify_release

ENCODER_FILE = "encoder.npz"
ENCODER_FILES = (ENCODER_FILE, CARD_FILE)


def write_encoder(encoder: Encoder, folder: PathLike) -> Card:
    """Write the encoder and its card, both or neither. Returns the card as written."""
    return train_into(folder, lambda: encoder)


def train_into(folder: PathLike, train: Callable[[], Encoder]) -> Card:
    """Call `train` once the folder has proved writable, so that no budget is spent in vain."""
    check_output(folder, folder=True)
    if found := taken(Path(folder), ENCODER_FILES):
        raise InputError(f"{folder} already holds {found[0]}, which would be lost. Name another.")
    with files_together(folder, ENCODER_FILES) as scratch:
        encoder, file = train(), scratch / ENCODER_FILE
        write_arrays(file, encoder.to_record(), encoder.weights)
        card = replace(encoder.card, file=ENCODER_FILE, sha256=sha256_of(file), created=now())
        write_json(scratch / CARD_FILE, card.to_record())
    return card


def read_encoder(folder: PathLike) -> Encoder:
    """The encoder in a folder, checked against its card."""
    if missing := [name for name in ENCODER_FILES if not Path(folder, name).is_file()]:
        raise InputError(
            f"{folder} has no {missing[0]}. Give the folder that netgame model pretrain wrote."
        )
    card, file = read_card(folder), Path(folder, ENCODER_FILE)
    verify_release(card, file)
    record, weights = read_arrays(file)
    try:
        return Encoder.from_record(record, weights, card)
    except InputError as error:
        raise InputError(f"{file}: {error}") from None
