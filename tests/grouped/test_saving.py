"""A model with groups comes back from its file unchanged, and a damaged file is refused."""

import datetime
import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import bayes_linclass as blc
from tests.grouped import cases
from tests.grouped.cases import CROSSED, FORMS, SLOPES, everything, fit, simulated
from tests.storage.test_edited import Edited

pytestmark = pytest.mark.filterwarnings("ignore::bayes_linclass.ApproximationWarning")


@pytest.fixture
def reopened(tmp_path):
    def reopened(model, **options):
        model.save(tmp_path / "model.blc", **options)
        return blc.load(tmp_path / "model.blc")

    return reopened


def assert_same_answers(copy, model):
    rows = pd.concat([simulated().head(8), simulated().head(3).assign(g="a", site="b")])
    assert (copy.method_, copy.log_evidence_) == (model.method_, model.log_evidence_)
    assert copy.describe() == model.describe()
    pd.testing.assert_frame_equal(everything(copy), everything(model))
    pd.testing.assert_frame_equal(copy.predict_table(rows), model.predict_table(rows))
    assert_allclose(*(each.probability_draws(rows, 5, random_state=0) for each in (copy, model)))
    ours, theirs = (each.to_arviz(5, 1, random_state=0).posterior for each in (copy, model))
    assert ours.equals(theirs)


def test_a_sparse_coupling_gives_the_dense_ones_answers_and_stays_sparse(reopened, monkeypatch):
    dense, data = {method: cases.shared(CROSSED, method) for method in FORMS}, simulated()
    cases.force_sparse_coupling(monkeypatch)
    model = fit(CROSSED, data)
    copy = reopened(model)
    assert all(sparse.issparse(each.precision.regression) for each in copy.posterior_.nodes)
    assert_same_answers(copy, model)
    cases.assert_agree(everything(copy), everything(dense["ep"]), 0.01)
    assert_allclose(copy.predict_proba(data), dense["ep"].predict_proba(data), atol=0.002)
    sampled = fit(CROSSED, data, "importance")
    cases.assert_agree(everything(sampled), everything(dense["importance"]), 0.2)


def test_a_group_prior_with_a_mapping_is_kept(reopened):
    stated = blc.GroupPrior(sd={"site": np.float64(0.3), "g": 2}, lkj=np.int64(2))
    model = fit(CROSSED, simulated(), group_prior=stated, link="probit", event="no")
    copy = reopened(model)
    assert (copy.group_prior.sd, copy.group_prior.lkj) == ({"site": 0.3, "g": 2}, 2)
    assert_same_answers(copy, model)
    assert copy.prior_predictive(simulated()[:2], 5).prior.equals(
        model.prior_predictive(draws=5).prior
    )


@pytest.mark.parametrize(
    "labels",
    [
        [1, 2, 3, 2**62 + 1],
        [0.5, 1.5, 2.5, 3.5],
        [3, 7.5, "a", "b"],
        [datetime.date(2024, 1, day) for day in (1, 2, 3, 4)],
        list(pd.date_range("2024-01-01", periods=4, tz="Europe/Paris")),
    ],
    ids=["integers", "floats", "mixed", "dates", "times"],
)
def test_labels_keep_their_type(labels, reopened):
    data = simulated()
    relabelled = data.assign(site=data["site"].map(dict(zip("ensw", labels, strict=True))))
    copy, plain = (
        reopened(fit("y ~ x + (1 | site)", relabelled)),
        cases.shared("y ~ x + (1 | site)"),
    )
    found = copy.group_effects().index.get_level_values("site").tolist()
    assert (found, list(map(type, found))) == (labels, list(map(type, labels)))
    assert_allclose(copy.predict_proba(relabelled), plain.predict_proba(data), atol=1e-6)


def changed(index, value):
    def change(array):
        array = array.copy()
        array[index] = value
        return array

    return change


DAMAGE = {
    "weights that do not sum to one": ("ep", "weights", lambda a: 2 * a),
    "a missing node": ("ep", "at_nodes", lambda a: a[1:]),
    "a missing effect": ("ep", "location", lambda a: a[1:]),
    "a mean that is no number": ("ep", "location", changed(0, np.nan)),
    "an owner past the last node": ("ep", "owners", changed(0, 10**6)),
    "a negative owner": ("ep", "owners", changed(0, -1)),
    "fractional owners": ("ep", "owners", lambda a: a + 0.5),
    "a missing level": ("ep", "root", lambda a: a[1:]),
    "a narrow regression": ("ep", "regression", lambda a: a[:, 1:]),
    "a singular factor": ("ep", "cholesky", changed((-1, -1), 0.0)),
    "a negative sd at a node": ("ep", "at_nodes", changed((0, 0), -1.0)),
    "a negative sd": ("importance", "hyper", changed((slice(None), 0), -1.0)),
    "a correlation above one": ("importance", "hyper", changed((slice(None), 2), 3.0)),
    "no draws": ("importance", "theta", lambda a: a[:0]),
    "a draw with a missing effect": ("importance", "theta", lambda a: a[:, 1:]),
    "an infinite draw": ("importance", "theta", changed((0, 0), np.inf)),
    "too few draws of the sds": ("importance", "hyper", lambda a: a[:3]),
    "a singular scaling": ("ep", "effects_to_raw", changed((1, 1), 0.0)),
    "a lower triangular scaling": ("ep", "effects_to_raw", np.transpose),
    "a prior sd of zero": ("ep", "sd_means", changed(0, 0.0)),
    "a negative LKJ shape": ("ep", "lkj", np.negative),
    "a short centring": ("ep", "centring", lambda a: a[1:]),
    "a row of an unknown level": ("ep", "levels", changed((0, 0), 12)),
    "rows without a slope": ("ep", "slopes", lambda a: a[:, 1:]),
}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    paths = {method: tmp_path_factory.mktemp(method) / "model.blc" for method in FORMS}
    for method, path in paths.items():
        cases.shared(SLOPES, method).save(path, include_data=True)
    return paths


def edited(source, key, change, folder):
    """The first array of that name is changed, and the checksum is made right."""
    file = Edited(source, folder)
    owner = next(o for o in file.owners(key) if isinstance(o[key], dict) and "array" in o[key])
    place = owner[key]["array"]
    file.packed(change(np.load(io.BytesIO(file.arrays[place]))))
    file.arrays[place] = file.arrays.pop()
    return file.write()


@pytest.mark.parametrize("method", FORMS)
def test_a_file_that_is_only_written_again_opens(method, files, tmp_path):
    copy = blc.load(edited(files[method], "hyper", np.copy, tmp_path))
    assert_same_answers(copy, cases.shared(SLOPES, method))


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_is_refused(damage, files, tmp_path):
    method, key, change = DAMAGE[damage]
    path = edited(files[method], key, change, tmp_path)
    with pytest.raises(ValueError, match="damaged"):
        blc.load(path)
