"""A file that was edited, with its checksum made right, cannot predict NaN or exhaust memory."""

import io
import json
import struct
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

import bayes_linclass as blc
from bayes_linclass.storage import archive
from tests import tables

RELEASED = Path(__file__).parent / "format_1"
HUGE = 200_000_000


class Edited:
    def __init__(self, source, tmp_path):
        with zipfile.ZipFile(source) as old:
            self.manifest = json.loads(old.read("model.json"))
            self.arrays = [old.read(f"arrays/{n}.npy") for n in range(self.manifest["arrays"])]
        self.path = tmp_path / "edited.blc"

    def owners(self, key, within=None):
        """Every JSON object that has this key."""
        within = self.manifest["content"] if within is None else within
        if isinstance(within, dict) and key in within:
            yield within
        # Format 1 held Laplace's Gaussian beside the posterior, and nothing reads it.
        parts = [v for k, v in within.items() if k != "laplace"] if type(within) is dict else within
        for part in parts:
            if isinstance(part, dict | list):
                yield from self.owners(key, part)

    def packed(self, value):
        if not isinstance(value, np.ndarray):
            return value
        np.save(buffer := io.BytesIO(), value)
        self.arrays.append(buffer.getvalue())
        return {"array": len(self.arrays) - 1}

    def array(self, key):
        place = next(o[key] for o in self.owners(key) if isinstance(o[key], dict))["array"]
        return np.load(io.BytesIO(self.arrays[place]))

    def set(self, key, value):
        next(self.owners(key))[key] = self.packed(value)
        return self

    def write(self, method=zipfile.ZIP_DEFLATED):
        digest = archive._digest_of(self.manifest["content"])
        with zipfile.ZipFile(self.path, "w", method) as new:
            for n, raw in enumerate(self.arrays):
                digest.update(raw)
                new.writestr(f"arrays/{n}.npy", raw)
            changes = {"sha256": digest.hexdigest(), "arrays": len(self.arrays)}
            new.writestr("model.json", json.dumps(self.manifest | changes))
        return self.path


@pytest.fixture
def edited(tmp_path):
    return lambda name: Edited(RELEASED / f"{name}.blc", tmp_path)


def assert_refused(path, cause):
    load = blc.load
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=cause):
            load(path)
        assert tracemalloc.get_traced_memory()[1] < 20_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", [file.stem for file in sorted(RELEASED.glob("*.blc"))])
def test_a_file_that_is_only_zipped_again_opens(name, edited):
    expected = blc.load(RELEASED / f"{name}.blc").describe()
    assert blc.load(edited(name).write()).describe() == expected


def test_one_array_named_many_times_is_refused(edited):
    file = edited("laplace")
    zeros = file.packed(np.zeros(200_000))
    file.set("source", {"frame": [zeros, [[f"c{n}", zeros] for n in range(250)]]})
    assert_refused(file.write(), "used more than")


def test_a_model_that_holds_one_array_many_times_is_saved_so_that_it_opens(tmp_path):
    levels = np.arange(2)
    model = blc.NaiveBayes(categories=dict.fromkeys(range(30), levels)).fit(np.eye(30), [0, 1] * 15)
    model.save(tmp_path / "model.blc")
    assert np.array_equal(blc.load(tmp_path / "model.blc").categories[29], levels)


@pytest.mark.parametrize(
    ("name", "key", "value", "cause"),
    [
        ("naive_bayes", "sizes", np.array([HUGE, 2]), "Dirichlets"),
        ("laplace", "intercept", HUGE, "'intercept'"),
        ("laplace", "location", np.empty((HUGE, 0)), "an array has shape"),
        ("laplace", "classes", np.ndarray(HUGE, "U0"), "an array has type"),
        ("gaussian", "centre", np.zeros((5_000, 1)), "'centre'"),
        ("gaussian", "classes", np.arange(100_000), "does not match"),
        ("laplace", "names", np.full(500_000, "a"), "'names'"),
        ("laplace", "terms", [["[" + "1," * 500_000 + "]"]], "Schema"),
        ("laplace", "trail", {"objects": {"array": 0}}, "stands for a list"),
        ("laplace", "source", {"frame": [{"array": 1}, [["x", 0.5]]]}, "as long as its index"),
        ("laplace", "trail", ["a" * 5_000_000], "far more than its size"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_size_that_the_content_does_not_back_is_refused(name, key, value, cause, edited):
    assert_refused(edited(name).set(key, value).write(), cause)


def test_a_long_name_that_would_be_repeated_is_refused(edited):
    levels = {"mapping": [["g" * 500_000, list(range(1_998))], ["flag", [False, True]]]}
    file = edited("naive_bayes").set("levels", levels).set("sizes", np.array([1_998, 2]))
    assert_refused(file.set("counts", np.ones((3, 2_000))).write(), "Schema")


def test_a_sparse_matrix_cannot_claim_more_columns(tmp_path):
    X, y = tables.simulated()
    model = blc.BayesianLogisticRegression(method="laplace").fit(sparse.csr_array(X), y)
    model.save(tmp_path / "model.blc", include_data=True)
    file = Edited(tmp_path / "model.blc", tmp_path)
    next(file.owners("csr"))["csr"][3] = {"tuple": [len(y), HUGE]}
    assert_refused(file.write(), "'features'")


def test_a_member_cannot_unpack_to_more_than_it_states(tmp_path):
    for method, cause in [(zipfile.ZIP_DEFLATED, "CRC"), (zipfile.ZIP_BZIP2, "other than deflate")]:
        with zipfile.ZipFile(buffer := io.BytesIO(), "w", method) as new:
            new.writestr("model.json", bytes(25_000_000))
        sizes = struct.pack("<I", 25_000_000), struct.pack("<I", 100)
        (tmp_path / "model.blc").write_bytes(buffer.getvalue().replace(*sizes))
        assert_refused(tmp_path / "model.blc", cause)


def test_deep_nesting_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "model.blc", "w") as new:
        new.writestr("model.json", "[" * 100_000 + "]" * 100_000)
    assert_refused(tmp_path / "model.blc", "recursion")


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize(
    "place",
    [
        "laplace location",
        "laplace factor",
        "laplace scale",
        "importance draws",
        "matrix centre",
        "perceptron weights",
        "fisher directions",
        "gaussian scatter",
        "naive_bayes counts",
        "naive_bayes class_prior",
    ],
)
def test_an_array_with_nan_or_infinity_is_refused(place, bad, edited):
    name, key = place.split()
    file = edited(name)
    values = file.array(key)
    values.flat[-1] = bad
    assert_refused(file.set(key, values).write(), f"'{key}' holds NaN or infinity")


@pytest.mark.parametrize(
    ("name", "key", "value"),
    [
        ("naive_bayes", "alpha", {"float": "nan"}),
        ("naive_bayes", "alpha", -1.0),
        ("gaussian", "prior_scale", float("inf")),
        ("gaussian", "scale", np.zeros(2)),
        ("laplace", "seed", float("nan")),
        ("laplace", "state", {"mapping": [["scale(x)", {"mapping": [["center", float("nan")]]}]]}),
    ],
)
def test_a_number_that_predictions_cannot_use_is_refused(name, key, value, edited):
    assert_refused(edited(name).set(key, value).write(), f"'{key}' holds")


@pytest.mark.parametrize(
    ("key", "change", "cause"),
    [
        ("knots", lambda knots: knots[::-1], "increasing"),
        ("knots", lambda knots: knots[1:], "do not match"),
        ("at_knots", lambda values: values[..., 1:], "match|shape"),
        ("at_knots", lambda values: values * np.nan, "NaN"),
        ("units", lambda units: 0 * units, "do not match"),
        ("edf", lambda edf: np.append(edf, 1.0), "'edf'"),
    ],
)
def test_a_smooth_whose_parts_disagree_is_refused(key, change, cause, tmp_path):
    file = Edited(RELEASED.with_name("format_3") / "smooths.blc", tmp_path)
    assert_refused(file.set(key, change(file.array(key))).write(), cause)


@pytest.mark.filterwarnings("ignore")
def test_honest_nan_and_infinity_open(tmp_path):
    data = tables.mixed().assign(
        g=lambda d: d["g"].mask(d["x"] > 1), apart=lambda d: d["y"] == "no"
    )
    data["gaps"], data["far"] = data["flag"].astype(float).mask(data["x"] < 0), [1, np.inf] * 75
    sampled = blc.load(RELEASED / "importance.blc")
    sampled._fit.diagnostics["pareto_k"] = np.inf
    for model, include_data in [
        (blc.fit("y ~ g + gaps", data, model=blc.NaiveBayes()), True),
        (blc.fit("y ~ C(far)", data), True),
        (blc.fit("y ~ apart + x", data, model=blc.LogisticRegression(keep_path=True)), False),
        (blc.fit("y ~ x", data, model=blc.LogisticRegression(max_iter=1)), False),
        (sampled, False),
    ]:
        model.save(tmp_path / "model.blc", include_data=include_data)
        loaded = blc.load(tmp_path / "model.blc")
        assert np.array_equal(loaded.predict_proba(data), model.predict_proba(data))
