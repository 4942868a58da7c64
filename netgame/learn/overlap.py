"""Scores from the items that two users share."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from netgame.learn.estimator import Cost, blocked_cost
from netgame.learn.products import ProductScorer, reciprocal, scale_columns
from netgame.learn.workspace import Workspace


@dataclass(frozen=True)
class AdamicAdar:
    """Shared items, each worth 1 / log(1 + its number of users). Values are ignored."""

    name: ClassVar[str] = "adamic-adar"

    def cost(self, shape: tuple[int, int]) -> Cost:
        return blocked_cost(shape)

    def transform_for(self, workspace: Workspace) -> str:
        return "none"

    def fit(self, workspace: Workspace) -> ProductScorer:
        weights = reciprocal(np.log1p(workspace.popularity()))
        return ProductScorer(scale_columns(workspace.presence(), np.sqrt(weights)))
