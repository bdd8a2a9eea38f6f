"""More columns than rows: the learned ridge against cross-validation, and the largest table."""

import json
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import bayes_linclass as blc
from benchmarks.measure import line, process_peak_bytes, require_agreement, seconds, timed, within
from benchmarks.tables import wide

SPLITS, MARGIN = 5, 0.02
ROWS, COLUMNS, WORDS = 5_000, 500_000, 200


def compared(name: str) -> Iterator[str]:
    """The peer chooses its penalty by log loss, which serves it better here than its default."""
    peer: Any = LogisticRegressionCV(scoring="neg_log_loss", max_iter=1_000)
    peer = make_pipeline(StandardScaler(), peer) if name == "pd_speech" else peer
    ours = partial(blc.BayesianLogisticRegression, blc.RidgePrior(), random_state=0)
    models, found = (ours(), peer, ours(method="ep")), []
    for seed in range(SPLITS):
        X, y, test, labels = wide(name, seed)
        fits = [timed(lambda m=model, X=X, y=y: m.fit(X, y), repeats=1) for model in models]
        found.append([(took, log_loss(labels, fit.predict_proba(test))) for took, fit in fits])
    times, losses = np.transpose(found, (2, 1, 0))
    (own, other, _), gaps = losses.mean(axis=1), losses[0] - losses[1]
    result = f"{own - other:+.3f} (splits: {gaps.min():+.3f} to {gaps.max():+.3f})"
    texts = f"{own:.3f}", f"LogisticRegressionCV, {other:.3f}", result, f"within {MARGIN}"
    yield line(f"{name}, test log loss", *texts, own - other <= MARGIN)
    default, other, by_ep = times.mean(axis=1)
    yield within(f"{name}, fit by EP", by_ep, "LogisticRegressionCV", other, 10)
    chosen = f"{name}, default fit (chose {models[0].method_})"
    yield within(chosen, default, "LogisticRegressionCV", other, 10)


def documents(n_rows: int, rng: np.random.Generator) -> sparse.csr_array:
    """Words whose frequency falls with their rank, in rows of unit length."""
    words = (COLUMNS ** rng.random(n_rows * WORDS)).astype(np.intp)
    entries = np.full(len(words), WORDS**-0.5), (np.arange(len(words)) // WORDS, words)
    return sparse.csr_array(entries, (n_rows, COLUMNS))


def measure(prior: str) -> dict[str, float]:
    rng, took = np.random.default_rng(0), {}
    X = documents(ROWS + 1_000, rng)
    scores = X[:, 20:] @ (4 * rng.standard_normal(COLUMNS - 20))
    y = scores - np.median(scores) + rng.logistic(size=len(scores)) > 0
    model = blc.BayesianLogisticRegression(blc.RidgePrior(), method="ep")
    if prior != "ridge":
        model.set_params(prior=None, method="laplace")

    def step(name: str, work: Any) -> Any:
        start, result = time.perf_counter(), work()
        took[name] = time.perf_counter() - start
        return result

    with tempfile.TemporaryDirectory() as folder:
        step("fit", lambda: model.set_params(random_state=0).fit(X[:ROWS], y[:ROWS]))
        table = step("intervals", lambda: model.predict_table(X[ROWS:]))
        step("summary", model.summary)
        step("save", lambda: model.save(Path(folder, "model.blc"), include_data=True))
        step("report", lambda: model.validate("importance").to_html(Path(folder, "report.html")))
        loaded = blc.load(Path(folder, "model.blc")).predict_proba(X[ROWS:])[:, 1]
    require_agreement("The saved model", loaded - table["p_True"], 1e-9)
    return took | {"bytes": process_peak_bytes(), "auc": roc_auc_score(y[ROWS:], loaded)}


def largest(prior: str) -> str:
    command = [sys.executable, "-m", "benchmarks.wide", prior]
    found = json.loads(subprocess.check_output(command))
    result = f"{found.pop('bytes') / 1e9:.1f} GB; test AUC {found.pop('auc'):.2f}"
    steps = ", ".join(f"{name} {seconds(took)}" for name, took in found.items())
    return line(f"{ROWS:,} × {COLUMNS:,}, sparse, {prior} prior", steps, "", result)


def run() -> Iterator[str]:
    with warnings.catch_warnings():
        # The peer says that its defaults will change.
        warnings.simplefilter("ignore")
        for name in ("tate_text", "pd_speech"):
            yield from compared(name)
    yield from map(largest, ("default", "ridge"))


if __name__ == "__main__":
    print(json.dumps(measure(sys.argv[1])))
