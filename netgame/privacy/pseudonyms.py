"""Random names for the users of a release, in an order that hides the real ones'."""

import os
import re
from dataclasses import replace

import numpy as np
import pandas as pd

from netgame.data.graph import Graph
from netgame.data.records import Records
from netgame.data.table import Actions
from netgame.errors import InputError
from netgame.feedback import quietly
from netgame.io.content import PathLike
from netgame.io.tables import read_records
from netgame.options import option, option_name
from netgame.privacy.card import Card
from netgame.privacy.mechanism import Released
from netgame.privacy.sampler import random_words, system_entropy

_PSEUDONYM = re.compile(r"p[0-9a-f]+")
LINKED = (
    "That rows of this release and of earlier ones are the same person's. The key to the "
    "pseudonyms was reused, so anyone who holds both can join them, and by naming a person in one "
    "has named them in all. Nor is it hidden who has come or gone: new pseudonyms are longer."
)


def with_pseudonyms(card: Card, is_reused: bool = False) -> Card:
    """The card of the same release under pseudonyms."""
    if not card.names_users:
        needless = option("reuse_key") if is_reused else option("pseudonyms", True)
        raise InputError(f"{card.mechanism} releases no real user. Leave out {needless}.")
    card = replace(card, parameters={**card.parameters, "pseudonyms": 1}).admitting(
        "Who a pseudonym is. A few known records or ties often single a user out, so pseudonyms "
        "add no guarantee."
    )
    return card.admitting(LINKED) if is_reused else card


def new_key(users: pd.Index) -> pd.Series:
    """A pseudonym for each user, by their id."""
    numbers = np.argsort(random_words(len(users), system_entropy))
    digits = len(str(len(users)))
    return pd.Series([f"p{n:0{digits}}" for n in numbers], users, object, "pseudonym")


def extended_key(earlier: pd.Series, users: pd.Index) -> pd.Series:
    """An earlier key, with a pseudonym for each of `users` whom it lacks.

    Those are 64 random bits, and not the next numbers: a number may have been someone's whose row
    was deleted from the key, and would then join two people's records.
    """
    new = users[~users.isin(earlier.index)]
    if len(new) == len(users):
        raise InputError(
            f"{option_name('reuse_key')} names none of this release's users. Give the key of an "
            f"earlier release of the same people, or {option('pseudonyms', True)} for a new one."
        )
    names = [*earlier, *(f"p{word:016x}" for word in random_words(len(new), system_entropy))]
    return pd.Series(names, earlier.index.append(new), object, "pseudonym")


def given_key(key: PathLike | pd.Series) -> pd.Series:
    """Each user's pseudonym, from a key's file or a release's `key`.

    Whatever it holds is published, so only names such as netgame makes are taken.
    """
    if isinstance(key, str | os.PathLike):
        with quietly():
            users = read_key(key)
        key = pd.Series(users.index, users.to_numpy())
    is_key = isinstance(key, pd.Series) and key.is_unique and key.index.is_unique
    if not is_key or not all(_PSEUDONYM.fullmatch(str(name)) for name in key):
        raise InputError(
            f"{option_name('reuse_key')} is no key that netgame made, with one pseudonym such as "
            "p042 for each user and no two alike. Give the key of an earlier release."
        )
    return key


def read_key(path: PathLike) -> pd.Series:
    """The user behind each pseudonym."""
    pairs = read_records(path, columns="1,2", header=True, time="none").to_frame()
    return pd.Series(pairs.user.to_numpy(), pairs["item"].to_numpy())


def renamed(data: Released, key: pd.Series) -> Released:
    """The data with each user under the name that `key` gives them, sorted by it."""
    if not isinstance(data, Actions | Graph | Records) or not data.users.isin(key.index).all():
        raise InputError("The key does not name every user of the release. Give its own key.")
    names = pd.Index(key[data.users].to_numpy(), dtype=object)
    order = names.argsort()
    if isinstance(data, Records):
        return replace(data, rows=np.argsort(order)[data.rows], users=names[order]).canonical()
    if isinstance(data, Graph):
        return Graph(data.weights[order][:, order], names[order])
    return replace(data, values=data.values[order], users=names[order], positional=False)
