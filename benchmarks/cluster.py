"""Parquet data larger than the workers' memory, on a local Dask cluster, with a worker lost."""

import logging
import os
import signal
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster

import bayes_linclass as blc
from benchmarks.measure import line, seconds
from benchmarks.tables import simulated

FILES, ROWS, COLUMNS = 50, 100_000, 40
WORKERS, WORKER_BYTES = 2, 700_000_000


def write_files(folder: Path) -> None:
    for part in range(FILES):
        X, y = simulated(ROWS, COLUMNS, seed=part)
        table = pd.DataFrame(X).add_prefix("x").assign(y=y)
        table.to_parquet(folder / f"{part:03}.parquet", use_dictionary=False)


def fit(table: pd.DataFrame | dd.DataFrame) -> blc.BayesianLogisticRegression:
    return blc.BayesianLogisticRegression().fit(table.drop(columns="y"), table["y"])


def run() -> Iterator[str]:
    with tempfile.TemporaryDirectory() as name:
        write_files(Path(name))
        size = sum(path.stat().st_size for path in Path(name).iterdir())
        expected = fit(pd.read_parquet(name)).posterior_
        options = {"threads_per_worker": 1, "memory_limit": WORKER_BYTES, "dashboard_address": None}
        cluster = LocalCluster(n_workers=WORKERS, silence_logs=logging.CRITICAL, **options)
        with cluster, Client(cluster) as client:
            took = 0.0
            for lose_one in (False, True):
                before = set(client.run(os.getpid).values())
                if lose_one:
                    threading.Timer(took / 3, os.kill, (min(before), signal.SIGKILL)).start()
                start = time.perf_counter()
                found = fit(dd.read_parquet(name)).posterior_
                took = time.perf_counter() - start
                lost = len(before - set(client.run(os.getpid).values()))
                gap = max(
                    np.abs(found.mean - expected.mean).max(),
                    np.abs((found.cov - expected.cov) / np.outer(expected.sd, expected.sd)).max(),
                )
                work = (
                    f"Dask, {size / 1e9:.1f} GB of Parquet, {WORKERS} workers of "
                    f"{WORKER_BYTES / 1e9:.1f} GB, {lost} lost"
                )
                met = gap <= 1e-8 and lost == lose_one
                yield line(
                    work, seconds(took), "the fit in memory", f"differs by {gap:.0e}", "1e-8", met
                )
