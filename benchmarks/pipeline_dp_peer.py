"""PipelineDP's summed error on counts of records by cell. `counts_by_keys` runs this file.

Its arguments are a file with the columns user and cell, the number of cells, epsilon and delta.
"""

import json
import sys
from operator import itemgetter

import numpy as np
import pandas as pd
import pipeline_dp as dp  # type: ignore[import-not-found]

# The most cells of one person, and the most of their records in one cell.
_BOUNDS = (5, 1), (20, 1), (60, 1), (150, 1), (60, 2), (150, 2)


def main(file: str, cells: int, epsilon: float, delta: float) -> None:
    frame = pd.read_csv(file)
    rows, truth = (
        list(zip(frame.user, frame.cell, strict=True)),
        np.bincount(frame.cell, None, cells),
    )
    columns = dp.DataExtractors(itemgetter(0), itemgetter(1), lambda _: 0)
    errors = {}
    for most_cells, most_records in _BOUNDS:
        budget = dp.NaiveBudgetAccountant(epsilon, delta)
        settings = dp.AggregateParams(
            metrics=[dp.Metrics.COUNT],
            noise_kind=dp.NoiseKind.GAUSSIAN,
            max_partitions_contributed=most_cells,
            max_contributions_per_partition=most_records,
        )
        engine = dp.DPEngine(budget, dp.LocalBackend())
        found = engine.aggregate(rows, settings, columns, public_partitions=list(range(cells)))
        budget.compute_budgets()
        gaps = (abs(max(metrics.count, 0) - truth[cell]) for cell, metrics in found)
        errors[f"{most_cells} cells, {most_records} each"] = sum(gaps) / len(rows)
    json.dump(errors, sys.stdout)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), float(sys.argv[3]), float(sys.argv[4]))
