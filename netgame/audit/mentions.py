"""Mentions: the id of one user in the text of another's record, which gives a tie away outright.

Each id that is found has a form. Some forms leave no doubt, as `@ann` or a long random id does. The
others, such as a short number or a plain word, turn up in any text. They count only where their
column's ids of that form are together beyond chance.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from netgame.data.graph import Graph, are_ties
from netgame.data.ids import examples
from netgame.data.records import Records
from netgame.io.cells import coded

_SURE = ("marked", "distinctive")
_NUMBERS = ("number", "long number", "listed number")  # too common to report when in doubt
_LUCK, _LEAST_GAIN = 1e-5, 2  # a p-value; and the least ratio to chance among the pairs
_LUCK_OF_LONG_NUMBERS = 0.01
_LONG_NUMBER, _LONG_NAME, _MIXED_NAME = 6, 16, 6  # characters
_FEWEST = 3  # distinct ids of a doubtful form, to judge by their look alone
_FEW_WRITERS = 3
_NEARBY = (-7, -3, -2, -1, 1, 2, 3, 7)
_SHOWN = 10

_MARKED = re.compile(
    r"""( (?<![\w.])@ | /@ | /~ | (?<!\w)u/                          # @ann, u/ann
          | /(?:users?|profiles?|people|members?|accounts?|in)/(?:show/)?  # a profile's path
          | [?&](?:user|member|profile|u)_?(?:id|name)?= | profile\.php\?id=
          | \buser(?:[ _]?id)?[ :=\#]+(?=\d)                           # user 123
          | ://[\w.-]+/(?=[^\W\d][\w.-]*/?(?:\s|$))                    # example.org/ann
        ) ([\w-]+(?:\.[\w-]+)*) (?![\w%-]|[:,.]\d)""",
    re.VERBOSE | re.IGNORECASE,
)
_NUMBER = re.compile(r"(?<![\w.,:/$€£-])[0-9]{1,18}(?![\w%]|[.,:/-]\d)")
_NUMBER_LIST = re.compile(r"\W*[0-9]{1,18}(?:[\s,;|'\"]+[0-9]{1,18})*[\s\])}'\"]*")
_DIGITS = re.compile(r"[0-9]+")
_NAMES_A_USER = re.compile(
    r"((user|friend|author|member|recipient|sender|companion|partner|referrer|mention)(_?ids?)?"
    r"|mentions|(reply|replied|sent)_?to|(invited|referred|tagged)_?(by|with))$",
    re.IGNORECASE,
)


@dataclass(frozen=True, eq=False)
class Mentions:
    """The users whom others' records name."""

    found: pd.DataFrame  # a row for each mention: its column, record, user, and whom it named
    doubtful: int  # pairs where a word or a marked number is an id, and may be so by chance
    ties: int | None  # how many of the pairs are true ties, if those were given

    def __bool__(self) -> bool:
        return not self.found.empty

    def __str__(self) -> str:
        tied = "" if self.ties is None else f" True ties among them: {self.ties:,}."
        return (
            f"The text of {examples(self.found['column'].unique())} holds another user's id in "
            f"{_counted(self.found['record'].nunique(), 'record')}, which links "
            f"{_counted(len(_pairs(self.found)), 'pair')} of users.{tied}"
        )

    def to_record(self, *, show_ids: bool = False) -> dict[str, Any]:
        """The `mentions` of audit.json. It names a few users under `show_ids`."""
        named = self.found[["column", "user", "named"]].drop_duplicates().head(_SHOWN)
        return {
            "records": self.found["record"].nunique(),
            "pairs": len(_pairs(self.found)),
            "ties": self.ties,
            "columns": self.found.groupby("column")["record"].nunique().to_dict(),
            "doubtful": self.doubtful,
            "examples": named.to_dict("records") if show_ids else None,
        }


def find_mentions(records: Records, others: list[pd.Index], truth: Graph | None) -> Mentions:
    """Search the items and all further columns for the ids of the table's users and of `others`."""
    ids = _Ids(records.users.append(others).unique())
    found, doubtful = [], []
    for column, codes, texts in _columns(records):
        for form, cells in ids.search(texts).items():
            if column is None and form != "marked":
                continue  # items have ids and names of their own, which may be a user's too
            hits = cells.merge(pd.DataFrame({"code": codes, "record": np.arange(len(records))}))
            hits = hits.assign(user=records.users[records.rows[hits["record"]]], column=column)
            hits = hits[hits["user"] != hits["named"]]
            values, hits = hits["named"].drop_duplicates(), hits[ids.contain(hits["named"])]
            if column is None:
                found.append(hits.assign(column="the items"))
            elif _look_like_ids(form, values, column, ids):
                found.append(hits)
            elif len(hits):
                found.append(_borne_out(hits, truth))
                doubtful += [] if form in _NUMBERS else [hits]
    sure, unsure = _joined(found), _joined(doubtful)
    pairs = _pairs(sure)
    ties = None if truth is None else int(_tied(pairs, truth)[0].sum())
    return Mentions(sure, len(_pairs(_joined([sure, unsure]))) - len(pairs), ties)


def _columns(records: Records) -> Iterator[tuple[str | None, np.ndarray, np.ndarray]]:
    """Each column's name, each record's code in it, and the text of each code. Items have none."""
    yield None, records.columns, records.items.to_numpy()
    for name, cells in records.extra.items():
        yield str(name), *coded(pd.Series(cells))
    for name, codes in records.provenance.spare_columns.items():
        yield name, codes, records.provenance.spare_texts[name]


class _Ids:
    """The users' ids, and the ways to find them in text."""

    def __init__(self, ids: pd.Index) -> None:
        self._all = set(ids)
        self._folded = {one.casefold().removeprefix("@"): one for one in ids}
        self._names = {one for one in ids if not _DIGITS.fullmatch(one)}
        self._lengths = Counter(map(len, self._all - self._names))  # of the ids that are numbers
        self._word_counts = {one.count(" ") + 1 for one in self._names} - {1}
        letters = "".join(self._names)
        signs = re.escape("".join(sorted(set(re.findall(r"[^\w\s]", letters)))))
        self._words = [re.compile(r"\w+", re.ASCII if letters.isascii() else 0)]
        if signs:
            self._words.append(re.compile(rf"[\w{signs}]+"))

    def contain(self, texts: pd.Series) -> np.ndarray:
        return np.array([text in self._all for text in texts], bool)

    def share_near(self, number: str, form: str) -> float:
        """The chance that a number like this one is an id by accident."""
        overall = self._lengths[len(number)] / (0.9 * 10 ** len(number))
        if form == "long number":  # prose has few of those, so they hit no narrow range of ids
            return overall
        nearby = [str(abs(int(number) + step)).zfill(len(number)) for step in _NEARBY]
        return min(1.0, max(overall, sum(one in self._all for one in nearby) / len(nearby)))

    def search(self, texts: np.ndarray) -> dict[str, pd.DataFrame]:
        """By form, each text's `code` beside what it has `named`."""
        found = defaultdict(list)
        for code, text in enumerate(texts):
            for form, named in self._in_text(text.strip()):
                found[form].append((code, named))
        if len(found.get("marked", ())) > len(found.get("marked number", ())):
            found["marked"] += found.pop("marked number", [])  # these texts do mark ids so
        return {form: pd.DataFrame(rows, columns=["code", "named"]) for form, rows in found.items()}

    def _in_text(self, text: str) -> Iterator[tuple[str, str]]:
        """Ids with their forms. Numbers and whole cells come even if they are no id, to compare."""
        if _NUMBER_LIST.fullmatch(text) and text[0] not in "@-.$€£":
            if self._lengths:
                yield from (("listed number", one) for one in set(_DIGITS.findall(text)))
            return
        marked = set()
        for mark, name in _MARKED.findall(text):
            if one := name if name in self._all else self._folded.get(name.casefold()):
                marked.add(one)
                is_in_prose = mark.strip().lower() in ("@", "u/", "user")
                yield "marked number" if is_in_prose and _is_everyday_number(one) else "marked", one
        if self._lengths:
            for one in set(_NUMBER.findall(text)) - marked:
                yield "long number" if len(one) >= _LONG_NUMBER else "number", one
        if self._names:
            for one in self._names.intersection(self._tokens(text)) - marked:
                yield _form_of(one, is_whole_cell=one == text), one
            if text and text not in self._all and " " not in text:
                yield "cell", text

    def _tokens(self, text: str) -> Iterator[str]:
        yield text
        for pattern in self._words:
            yield from (words := pattern.findall(text))
            if pattern is not self._words[0]:  # a sign of the ids may also end a sentence
                yield from (word.rstrip(".,") for word in words)
            for count in self._word_counts:
                yield from (" ".join(words[at : at + count]) for at in range(len(words)))


def _is_everyday_number(text: str) -> bool:
    """Whether it could be an hour or an amount, as in "meet @7" and "bake @350"."""
    is_short = len(text) < _LONG_NUMBER and _DIGITS.fullmatch(text) is not None
    return is_short and (int(text) <= 24 or int(text) % 5 == 0)


def _form_of(name: str, *, is_whole_cell: bool) -> str:
    """Whether an id could be a word, a code such as "u2", or nothing but an id."""
    is_mixed = re.search(r"[^\W\d].*[\d_@]|^@", name) is not None
    if len(name) >= (_MIXED_NAME if is_mixed else _LONG_NAME):
        return "distinctive"
    if is_mixed:
        return "code"
    return "cell" if is_whole_cell else "word"


def _look_like_ids(form: str, values: pd.Series, column: str, ids: _Ids) -> bool:
    """Whether a column's distinct values of one form are ids too often for an accident."""
    are_ids = ids.contain(values)
    count = int(are_ids.sum())
    if form in _SURE or not count:
        return form in _SURE
    if form in ("cell", "listed number") and _NAMES_A_USER.search(column) and are_ids.mean() > 0.9:
        return True
    if form in _NUMBERS:
        chance = np.mean([ids.share_near(one, form) for one in values])
        luck = _LUCK_OF_LONG_NUMBERS if form == "long number" else _LUCK
        return bool(special.bdtrc(count - 1, len(values), chance) < luck)
    return form in ("code", "cell") and count >= _FEWEST and bool(are_ids.mean() > 0.5)


def _borne_out(hits: pd.DataFrame, truth: Graph | None) -> pd.DataFrame:
    """The hits that are returned, or that are true ties, if far more are so than by chance.

    Those that few users wrote are also tested alone, or the numbers of everyday would drown them.
    """
    named = hits[["user", "named"]].drop_duplicates()
    is_rare = named.groupby("named")["user"].transform("size") <= _FEW_WRITERS
    for some in (named[is_rare], named):
        tests = [_returned(some)] if truth is None else [_returned(some), _tied(some, truth)]
        for happened, chance in tests:
            # A pair in which each names the other is one piece of evidence, not two.
            count, expected = len(_pairs(some[happened])), chance.sum()
            if count > _LEAST_GAIN * expected and special.pdtrc(count - 1, expected) < _LUCK:
                return hits.merge(some[happened])
    return hits.iloc[:0]


def _returned(named: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Which mentions are returned, and each one's half of the chance of that."""
    user, other = named["user"], named["named"]
    is_returned = pd.MultiIndex.from_arrays([other, user]).isin(pd.MultiIndex.from_frame(named))
    naming = user.value_counts().reindex(other, fill_value=0).to_numpy()
    being_named = other.value_counts().reindex(user, fill_value=0).to_numpy()
    return is_returned, np.minimum(naming * being_named / max(len(named), 1), 1) / 2


def _tied(pairs: pd.DataFrame, truth: Graph) -> tuple[np.ndarray, np.ndarray]:
    """Which pairs are true ties, and the chance of that for users with so many ties."""
    i, j = (truth.users.get_indexer(pairs[end]) for end in ("user", "named"))
    degrees = np.diff(truth.weights.indptr).astype(float)
    chance = np.minimum(degrees[i] * degrees[j] / degrees.sum(), 1) * ((i >= 0) & (j >= 0))
    return are_ties(truth, pairs["user"], pairs["named"]), chance


def _joined(parts: list[pd.DataFrame]) -> pd.DataFrame:
    columns = ["column", "record", "user", "named"]
    return pd.concat([pd.DataFrame(columns=columns), *(part[columns] for part in parts)])


def _pairs(mentions: pd.DataFrame) -> pd.DataFrame:
    """The distinct pairs, whoever of the two named the other."""
    ends = np.sort(mentions[["user", "named"]].to_numpy(object), axis=1)
    return pd.DataFrame(ends, columns=["user", "named"]).drop_duplicates()


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
