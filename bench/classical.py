#!/usr/bin/env python3
"""scikit-learn's models, as skl2onnx exports them, beside ONNX Runtime and on a Cortex-M0."""

import argparse
import functools
import os
import sys
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from skl2onnx import to_onnx
from sklearn.datasets import make_classification
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from report import publish, table

BUILD = Path(os.environ.get("WHERRY_BUILD", Path(__file__).resolve().parent.parent / "build"))
TRAINING_ROWS, BATCH, ROUND_SECONDS = 2000, 1000, 0.02
MODELS: dict[str, Any] = {
    "random forest, 100 full trees": RandomForestClassifier(random_state=0),
    "gradient boosting, 300 trees of depth 3": GradientBoostingClassifier(
        max_features="sqrt", random_state=0
    ),
    "scaler and logistic regression": make_pipeline(StandardScaler(), LogisticRegression()),
    "SVM with an RBF kernel": SVC(),
}
SMALL = RandomForestClassifier(20, max_depth=6, random_state=0)


def exported(estimator: Any, x: np.ndarray, y: np.ndarray) -> bytes:
    """Without ZipMap, whose dicts would take most of ONNX Runtime's time."""
    model = to_onnx(estimator.fit(x, y), x[:1], options={"zipmap": False})
    return bytes(model.SerializeToString())


def least_seconds(runs: list[Callable[..., object]], feeds: list[Any], rounds: int) -> list[float]:
    """Of one call. The engines take turns, and the rows change, so no branch can be learnt."""

    def once(run: Callable[..., object]) -> None:
        for feed in feeds:
            run(None, feed)

    calls = [functools.partial(once, run) for run in runs]
    number = max(1, round(ROUND_SECONDS / timeit.timeit(calls[0], number=1)))
    times = [[timeit.timeit(call, number=number) for call in calls] for _ in range(rounds)]
    return [min(column) / number / len(feeds) for column in zip(*times, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", type=Path, metavar="PAGE", help="put the table in this page")
    parser.add_argument("--rounds", type=int, default=15, help="of which the fastest counts")
    arguments = parser.parse_args()
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    sys.path.insert(0, str(BUILD / "python"))
    import onnxruntime

    import wherry

    x, y = make_classification(TRAINING_ROWS + BATCH, n_informative=10, n_classes=3, random_state=0)
    x = x.astype(np.float32)
    training, batch = (x[BATCH:], y[BATCH:]), x[:BATCH]
    rows = [["model", "one row", "ONNX Runtime", f"{BATCH:,} rows", "ONNX Runtime"]]
    for name, estimator in MODELS.items():
        model, runs = exported(estimator, *training), []
        for engine in wherry, onnxruntime:
            options = engine.SessionOptions()
            options.intra_op_num_threads = 1
            runs.append(engine.InferenceSession(model, options).run)
        (labels, scores), (due_labels, due_scores) = (run(None, {"X": batch}) for run in runs)
        np.testing.assert_array_equal(labels, due_labels)
        np.testing.assert_allclose(scores, due_scores, atol=1e-4)
        singles = least_seconds(runs, [{"X": row[None]} for row in batch], arguments.rounds)
        batches = least_seconds(runs, [{"X": batch}], arguments.rounds)
        rows.append([name, *(f"{seconds * 1e6:,.1f} µs" for seconds in singles + batches)])

    small, shape = exported(SMALL, *training), {"X": (1, batch.shape[1])}
    info = wherry.compile(small, target="cortex-m0", shape=shape).info
    timing = wherry.bench(small, {"X": batch[:1]}, target="cortex-m0", on="qemu")
    board = (
        f"On `cortex-m0` under QEMU, a forest of {SMALL.n_estimators} trees of depth "
        f"{SMALL.max_depth} takes {timing['instructions']:,} instructions a row, with "
        f"{info['code_bytes']:,} bytes of code, {info['weight_bytes']:,} of weights and "
        f"{info['arena_bytes']:,} of arena."
    )
    publish(arguments.write, "classical", f"{table(rows)}\n\n{board}")


if __name__ == "__main__":
    main()
