"""A mechanism for the tests: it publishes a random share of the records."""

from dataclasses import dataclass

from netgame.options import Option
from netgame.privacy.card import Card
from netgame.privacy.mechanism import Mechanism, Plan
from netgame.privacy.registry import Procedure
from netgame.privacy.sampler import bernoulli, system_entropy

THIN = Procedure(
    "actions",
    "thin",
    "tests.privacy.toy_mechanism:Thin",
    {"record": "nothing"},
    "authors",
    (Option("share", float, "Of the records, to keep."),),
    output="records",
)


@dataclass(frozen=True, kw_only=True)
class Thin(Mechanism):
    name = "thin"
    unit: str | None = None
    share: float | None = None

    def plan(self, facts):
        self.expect(("share",), ("unit",))
        card = Card(input="actions", mechanism="thin", protects="Nothing.", not_protected=())

        def prepare(records):
            def draw(entropy=system_entropy):
                return records.take(bernoulli(self.share, len(records), entropy)).canonical()

            return draw

        return Plan(card, prepare)

    @classmethod
    def candidates(cls, users, **_):
        return [cls(share=0.9), cls(share=0.1)]
