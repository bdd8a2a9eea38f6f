"""An agreement set out as tables: a row for each coefficient, pair and prediction."""

import numpy as np
import pandas as pd

from bayes_linclass.checks.agreement import Agreement

# An interval's end is on one side of zero only if it is this many Monte Carlo errors from it.
CLEAR_OF_ZERO = 2.5


def coefficient_table(agreement: Agreement, tails: tuple[float, float]) -> pd.DataFrame:
    parameters, reference = agreement.parameters, agreement.reference
    (mean, _, sd, _), (lower, upper) = (
        agreement.candidate.moments,
        agreement.candidate.quantiles(tails),
    )
    true_mean, _, true_sd, _ = reference.moments
    (true_lower, lower_mcse), (true_upper, upper_mcse) = reference.quantiles(tails)
    differs = ((lower > 0) != (true_lower > 0)) & (np.abs(true_lower) > CLEAR_OF_ZERO * lower_mcse)
    differs |= ((upper < 0) != (true_upper < 0)) & (np.abs(true_upper) > CLEAR_OF_ZERO * upper_mcse)
    columns = {
        "mean": mean,
        "reference_mean": true_mean,
        "mean_error": agreement.means.value,
        "mean_error_mcse": agreement.means.mcse,
        "sd": sd,
        "reference_sd": true_sd,
        "sd_ratio": agreement.sds.value + 1,
        "sd_ratio_mcse": agreement.sds.mcse,
        "lower": lower,
        "reference_lower": true_lower,
        "reference_lower_mcse": lower_mcse,
        "upper": upper,
        "reference_upper": true_upper,
        "reference_upper_mcse": upper_mcse,
        "conclusion_changes": differs
        & parameters.are_coefficients
        & (np.arange(len(mean)) < parameters.n_leading),
    }
    diagnostics = {} if reference.run is None else reference.run.by_parameter
    table = pd.DataFrame(columns | diagnostics, index=parameters.names)
    table = table if parameters.fit is None else parameters.fit.schema.captioned(table)
    if not parameters.are_coefficients:
        # Each parameter names its own class, which a figure's axis must not contradict.
        table.attrs["outcome"] = ""
    return table


def largest_errors(agreement: Agreement) -> dict[str, float]:
    """Of a mean, in sd; of an sd, as a share of it; and of a probability, if any is compared."""
    found = agreement.predictions
    has_rows = found is not None and found.usable.any()
    return {
        "mean_error": np.abs(agreement.means.value).max(),
        "sd_error": np.abs(agreement.sds.value).max(),
        "probability_error": np.abs(found.errors.value).max() if found and has_rows else np.nan,
    }


def correlation_table(agreement: Agreement, most: int = 5_000) -> pd.DataFrame:
    """The pairs whose correlation is furthest off, first."""
    names = np.array(agreement.parameters.names[: agreement.parameters.n_leading], dtype=object)
    pairs = np.triu_indices(len(names), 1)
    own = agreement.candidate.correlation()[pairs]
    true, mcse = (matrix[pairs] for matrix in agreement.reference.correlation(len(names)))
    order = np.argsort(-np.abs(own - true))[:most]
    columns = {"first": names[pairs[0]], "second": names[pairs[1]], "correlation": own}
    columns |= {"reference": true, "error": own - true, "mcse": mcse}
    return pd.DataFrame({name: values[order] for name, values in columns.items()})


def probability_table(agreement: Agreement, index: pd.Index) -> pd.DataFrame:
    """With the probit formula, `error` is the sum of `formula_error` and `posterior_error`."""
    found, fit = agreement.predictions, agreement.parameters.fit
    if found is None or fit is None:
        return pd.DataFrame(columns=["class", "probability", "reference", "error", "mcse"])
    predicted, expected = found.predicted, found.expected
    values = {"probability": predicted, "reference": expected, "error": predicted - expected}
    values["mcse"] = found.expected_mcse
    if (integrated := agreement.without_shortcut) is not None:
        values["formula_error"] = predicted - integrated
        values["posterior_error"] = integrated - expected
    usable, schema = found.usable, fit.schema
    return pd.concat(
        pd.DataFrame(
            {"class": schema.class_labels[k]} | {name: v[k, usable] for name, v in values.items()},
            index=index[usable],
        )
        for k in schema.reported_classes
    )
