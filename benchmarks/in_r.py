"""Running a peer in R."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

READ = """
given <- commandArgs(TRUE)[-1]
rows <- read.csv(commandArgs(TRUE)[1], stringsAsFactors = TRUE)
"""


def has_r(package: str) -> bool:
    command = ["Rscript", "-e", f"library({package})"]
    return (
        bool(shutil.which("Rscript"))
        and not subprocess.run(command, capture_output=True).returncode
    )


def run_r(script: str, table: pd.DataFrame, *given: str) -> np.ndarray:
    """The numbers that the script prints. It finds the table as `rows`, and the rest as `given`."""
    with tempfile.TemporaryDirectory() as folder:
        rows, path = Path(folder, "rows.csv"), Path(folder, "fit.R")
        table.to_csv(rows, index=False)
        path.write_text(READ + script)
        printed = subprocess.check_output(["Rscript", str(path), str(rows), *given], text=True)
    return np.array(printed.split(), dtype=float)
