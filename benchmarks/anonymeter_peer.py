"""Anonymeter's risks with their 95% intervals, as JSON. `any_tool` runs it in its own environment.

Usage: python anonymeter_peer.py FOLDER CASE ...
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from anonymeter import evaluators  # type: ignore[import-not-found]


def risks(made_up: pd.DataFrame, original: pd.DataFrame, holdout: pd.DataFrame) -> dict:
    """Linking two halves of a row, and inferring the most popular item from all the others."""
    items = list(original.columns)
    shared = {"ori": original, "syn": made_up, "control": holdout, "n_attacks": len(holdout)}
    attacks = {
        "linkability": evaluators.LinkabilityEvaluator(
            **shared, aux_cols=(items[::2], items[1::2])
        ),
        "inference": evaluators.InferenceEvaluator(**shared, aux_cols=items[1:], secret=items[0]),
    }
    found = {name: attack.evaluate(n_jobs=1).risk() for name, attack in attacks.items()}
    return {name: [risk.value, *risk.ci] for name, risk in found.items()}


if __name__ == "__main__":
    np.random.seed(0)  # noqa: NPY002  (Anonymeter draws its targets from the global generator)
    folder, *cases = sys.argv[1:]
    tables = {file.stem: pd.read_csv(file) for file in Path(folder).glob("*.csv")}
    real = tables["original"], tables["holdout"]
    print(json.dumps({case: risks(tables[case], *real) for case in cases}))
