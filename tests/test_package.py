"""What is installed with the package, and how it starts."""

import ast
import os
import re
import signal
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions

import numpy as np
import pytest
import xarray as xr
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

import bayes_linclass as blc
from tests import tables

PROJECT = tomllib.loads((tables.ROOT / "pyproject.toml").read_text())["project"]


def declared(python):
    extras = PROJECT["optional-dependencies"]
    requirements = map(Requirement, [*PROJECT["dependencies"], *extras["dask"], *extras["spss"]])
    return {
        canonicalize_name(each.name)
        for each in requirements
        if not each.marker or each.marker.evaluate({"python_version": python})
    }


def imported():
    for path in (tables.ROOT / "bayes_linclass").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name.split(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.module.split(".")[0]


def test_every_import_is_declared():
    owners = packages_distributions()
    modules = set(imported()) - sys.stdlib_module_names - {"bayes_linclass"}
    needed = {canonicalize_name(owners.get(module, [module])[0]) for module in modules}
    needed |= {"h5netcdf", "h5py", "arviz", "arviz-stats"}
    assert needed - declared("3.12") == set()
    assert needed - declared("3.11") == set()


def test_what_pandas_writes_tables_with_is_as_new_as_pandas_demands():
    from pandas.compat._optional import VERSIONS

    floors = {each.name: each.specifier for each in map(Requirement, PROJECT["dependencies"])}
    for name in ("jinja2", "openpyxl", "tabulate", "python-calamine"):
        (floor,) = floors[name]
        assert Version(floor.version) >= Version(VERSIONS[name])


def test_draws_can_be_written_and_read_back(tmp_path):
    draws = blc.fit("y ~ x + g", tables.mixed(), random_state=0).to_arviz()
    draws.to_netcdf(tmp_path / "draws.nc")
    with xr.open_dataset(tmp_path / "draws.nc", group="posterior") as found:
        assert np.array_equal(found["w"], draws["posterior"]["w"])
        assert found["coefficient"].to_numpy().tolist() == ["Intercept", "x", "g[T.b]", "g[T.c]"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("as_module", [True, False])
def test_an_interrupt_during_start_up_gets_one_line(as_module, number, tmp_path):
    # It stands in for a slow library that, like real ones, turns an interrupt into another error.
    (tmp_path / "numpy.py").write_text(
        "import time\ntry:\n print(flush=True)\n time.sleep(60)\nfinally:\n raise ImportError"
    )
    script = re.sub("(.*):(.*)", r"from \1 import \2; \2()", PROJECT["scripts"]["bayes-linclass"])
    process = subprocess.Popen(
        [sys.executable, *(["-m", "bayes_linclass"] if as_module else ["-c", script]), "--help"],
        cwd=tables.ROOT,
        env=os.environ | {"PYTHONPATH": str(tmp_path)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=tables.heed_interrupts,
    )
    process.stdout.readline()
    process.send_signal(number)
    assert process.communicate(timeout=30)[1] == "Interrupted. No partial file was left.\n"
    assert process.returncode == 130


def test_a_fit_starts_no_thread_and_leaves_the_choice_of_processes_open():
    code = (
        "import multiprocessing, threading, bayes_linclass as blc\n"
        "blc.LogisticRegression().fit([[0], [1], [2], [3]], [0, 1, 0, 1])\n"
        "multiprocessing.set_start_method('spawn')\n"
        "print(threading.active_count())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tables.ROOT).strip() == b"1"
