"""python -m tests.storage.make_fixtures: write the sample files that the current format lacks.

Files of a released format are never rewritten: they stand for the files that users have.
"""

import json
import warnings
from pathlib import Path

import bayes_linclass as blc
from bayes_linclass.storage.archive import FORMAT
from tests import tables

FORMULA = "y ~ bs(x, df=4) + scale(size) + g + poly(size, 2):flag"
SLOPES = "y ~ x + (1 + x | g)"
SMOOTHS = "y ~ s(x, k=4, by=flag) + s(size, k=3, period=2, sd=0.5)"
WIDE = "y ~ poly(x, 7) * poly(size, 7) * poly(x + size, 4)"


def main():
    folder = Path(__file__).parent / f"format_{FORMAT}"
    folder.mkdir(exist_ok=True)
    two, three = tables.mixed(60), tables.mixed(60, classes=3)
    if not (folder / "rows.csv").exists():
        two.to_csv(folder / "rows.csv", index=False)
    prior = blc.GaussianPrior(mean={"x": 0.2}, cov={"x": 4.0})
    narrow = blc.GroupPrior(sd={"g": 0.5}, lkj=2)
    order, heavy = sorted(set(three["y"]), reverse=True), blc.StudentTPrior(3, 1.5)
    exempt = blc.RidgePrior(exempt=["x"])
    study, design = two.assign(psu=two.index % 12), blc.Survey("size", clusters="psu")
    gaps = two.assign(x=two["x"].mask(two.index % 6 == 5))
    models = {
        "laplace": blc.fit(FORMULA, two, event="no", method="laplace", random_state=0),
        "softmax": blc.fit("y ~ x + g", three, prior=prior, method="laplace", random_state=0),
        "ep": blc.fit("y ~ x + offset(size)", two, method="ep", link="probit", random_state=0),
        "nuts": blc.fit("y ~ 0 + x", tables.mixed(2000), method="nuts", random_state=0),
        "cloglog": blc.fit(
            "y ~ x + offset(np.log(size))", two, link="cloglog", method="laplace", random_state=0
        ),
        "batches": blc.fit("y ~ x", two[:40], method="laplace", random_state=0).partial_fit(
            two[40:]
        ),
        "importance": blc.fit("y ~ 0 + x", tables.mixed(2000), method="importance", random_state=0),
        "groups_ep": blc.fit(SLOPES, two, method="ep", group_prior=narrow, random_state=0),
        "groups_importance": blc.fit(
            "y ~ x + (1 | g)", two, method="importance", group_prior=blc.GroupPrior(0.1)
        ),
        "ordered": blc.fit("y ~ x + g", three, order=order, method="laplace", random_state=0),
        "ordered_ml": blc.fit("y ~ x", three, order=order, model=blc.LogisticRegression()),
        "reference": blc.fit("y ~ x", three, reference=order[0], method="laplace", random_state=0),
        "ridge": blc.fit("y ~ x + g", two, prior=blc.RidgePrior(), method="ep", random_state=0),
        "student_t": blc.fit("y ~ x", two, prior=heavy, method="laplace", random_state=0),
        "horseshoe": blc.fit("y ~ 0 + x + size", two, prior=blc.HorseshoePrior(1), random_state=0),
        "ridge_groups": blc.fit("y ~ x + size + (1 | g)", two, prior=exempt, method="ep"),
        "smooths": blc.fit(SMOOTHS, two, method="ep"),
        "surface": blc.fit("y ~ s(x, size, k=6)", two, method="ep"),
        "wide": blc.fit(
            WIDE, two[:12], prior=blc.GaussianPrior(sd=2), method="laplace", random_state=0
        ),
        "wide_ridge": blc.fit(WIDE, two[:12], prior=blc.RidgePrior(), method="ep", random_state=0),
        "survey": blc.fit("y ~ x + g", study, survey=design, method="laplace"),
        "imputed": blc.fit("y ~ x", gaps, missing="impute", imputations=2, method="laplace"),
        "matrix": blc.LogisticRegression(keep_path=True).fit(two[["x", "size"]], two["y"]),
        "least_squares": blc.fit("y ~ .", three, model=blc.LeastSquaresClassifier()),
        "fisher": blc.fit("y ~ .", two, model=blc.FisherDiscriminant()),
        "perceptron": blc.fit("y ~ .", two, model=blc.Perceptron(max_iter=2, keep_path=True)),
        "gaussian": blc.fit("y ~ x + size", three, model=blc.GaussianClassifier("per_class")),
        "naive_bayes": blc.fit(
            "y ~ g + flag", three, model=blc.NaiveBayes(class_prior=[0.2, 0.3, 0.5])
        ),
    }
    record = folder / "expected.json"
    expected = json.loads(record.read_text()) if record.exists() else {}
    for name in [name for name in models if name not in expected]:
        with_rows = name in ("laplace", "groups_ep", "wide", "wide_ridge", "survey", "imputed")
        models[name].save(folder / f"{name}.blc", include_data=with_rows)
        expected[name] = tables.scores(models[name], two.head(5)).tolist()
    record.write_text(json.dumps(expected))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main()
