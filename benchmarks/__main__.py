"""python -m benchmarks [PART ...]: a table of ratios to peers, for all parts or those named."""

import importlib
import os
import platform
import sys
from importlib.metadata import version

PARTS = (
    "default",
    "large",
    "small",
    "many_classes",
    "many_levels",
    "one_row",
    "other_models",
    "sampling",
    "first_calls",
    "growth",
    "cliffs",
    "cluster",
    "groups",
    "many_groups",
    "ordered",
    "wide",
    "chains",
    "large_both_ways",
    "smooths",
    "studies",
)
PEERS = (
    "scikit-learn",
    "glum",
    "statsmodels",
    "pymc",
    "nutpie",
    "numpyro",
    "bambi",
    "pymc-extras",
    "gpboost",
    "numpy",
)


def main() -> None:
    parts = sys.argv[1:] or PARTS
    if not set(parts) <= set(PARTS):
        sys.exit(f"Choose among: {' '.join(PARTS)}")
    versions = ", ".join(f"{name} {version(name)}" for name in PEERS)
    print(f"{os.cpu_count()} cores, Python {platform.python_version()}, {versions}\n")
    print("| work | ours | against | result | target | met |\n|---|---|---|---|---|---|")
    for part in parts:
        for line in importlib.import_module(f"benchmarks.{part}").run():
            print(line, flush=True)


if __name__ == "__main__":
    main()
