"""The use "counts": the error of counts by keys, beside that of a trivial baseline."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from netgame.audit.utility import use_over_draws
from netgame.errors import InputError
from netgame.feedback import quietly
from netgame.options import option_name
from netgame.privacy.accuracy import count_figures
from netgame.privacy.mechanism import Mechanism
from netgame.privacy.mechanisms.counts_by_keys import CountsByKeys
from netgame.privacy.request import Request


class CountEvaluator:
    """As `UtilityEvaluator`, for the counts that one setting asks for. No user is held out."""

    usual_use = "counts"
    splits = range(20)  # fresh draws, which are cheap, and now and then far worse than most

    def __init__(self, request: Request, setting: Mechanism) -> None:
        with quietly():
            draw = request.prepare(request.plan(setting))
        assert isinstance(draw, CountsByKeys)
        self.tally = draw.tally
        if not self.tally.true_counts.sum():
            raise InputError(
                f"No record of the table has a place under {option_name('by')}. Check how its "
                "times are read, and any days and catalogue."
            )

    def tested(self, split: int) -> pd.Index:
        return pd.Index([])

    def measure_trials(self, releases: Iterable[Any], **_: bool) -> dict[str, Any]:
        """The releases' mean measures. The score is the share of the baseline's error saved."""
        draws = pd.DataFrame(count_figures(one, *self.tally.beside_truth(one)) for one in releases)
        use = use_over_draws((1 - draws["error"] / draws["baseline"]).tolist())
        return {
            "counts": draws.mean().to_dict(),
            "recommender": None,
            "uses": {"counts": use},
            "score": float(np.clip(use["score"], 0, 1)),
        }
