"""The commands' arguments and their help."""

import argparse
import csv
from typing import Any

from bayes_linclass._version import __version__
from bayes_linclass.cli.commands import MODELS
from bayes_linclass.cli.priors import PRIOR_OPTIONS, PRIORS
from bayes_linclass.generative.fit import CLOSED_FORMS
from bayes_linclass.generative.gaussian import FORMS
from bayes_linclass.methods.ladder import AUTO, METHODS
from bayes_linclass.regression.likelihoods import LINKS
from bayes_linclass.workflow.validation.checking import REFERENCES

_COLUMNS: dict[str, Any] = {"metavar": "COLUMN", "action": "append", "default": []}


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(
        prog="bayes-linclass",
        description="Bayesian linear classification, with a check of whether to trust it.",
        allow_abbrev=False,
    )
    top.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = top.add_subparsers(dest="command", required=True)

    def command(name: str, purpose: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)

    report = command("report", "Fit a model, check its posterior, and write an HTML report.")
    _add_fitting(report, "the HTML file to write")
    report.add_argument("--title", metavar="TEXT", help="the report's heading")
    report.add_argument(
        "--test-data", metavar="FILE", help="another table to judge the model on, read as DATA is"
    )
    report.add_argument("--json", metavar="FILE", help="write the report's figures here too")
    report.add_argument(
        "--against",
        choices=REFERENCES,
        default="auto",
        help="the reference (default: auto, the cheapest that gives a verdict)",
    )
    fit = command("fit", "Fit a model and save it.")
    _add_fitting(fit, "the model file to write")
    fit.add_argument(
        "--include-data", action="store_true", help="write the training rows into the model file"
    )

    predict = command("predict", "Write a saved model's prediction for each row of a file.")
    predict.add_argument("model", metavar="MODEL", help="a file written by fit")
    _add_files(predict, "the .csv, .tsv or .parquet file to write; add .gz to compress it")
    _add_missing(predict, {"blank": "a row whose gap the model cannot fill gets no prediction"})
    predict.add_argument("--keep", help="copy this column to the output", **_COLUMNS)
    predict.add_argument(
        "--new-groups", action="store_true", help="predict every row as if from an unseen group"
    )
    return top


def _add_fitting(command: argparse.ArgumentParser, output: str) -> None:
    reading = _add_files(command, output)
    reading.add_argument("--categorical", help="read this column as categories", **_COLUMNS)
    what = command.add_mutually_exclusive_group(required=True)
    what.add_argument(
        "--target", metavar="COLUMN", help="the label; all other columns are features"
    )
    what.add_argument("--formula", help="such as 'y ~ x + z' or 'y ~ x + (1 | g)'")
    add = command.add_argument
    ways = {"drop": "leave out and count incomplete rows", "impute": "impute missing predictors"}
    _add_missing(command, ways)
    add("--auxiliary", help="a column outside the model that helps to impute", **_COLUMNS)
    add("--imputations", type=int, metavar="N", help="completed tables (default: enough)")
    add("--weights", metavar="COLUMN", help="how many times each row occurs")
    survey = command.add_argument_group("a survey design (each part is optional)").add_argument
    survey("--survey-weights", metavar="COLUMN", help="sampling or inverse-probability weights")
    survey("--strata", metavar="COLUMN", help="the parts that were sampled separately")
    survey("--clusters", metavar="COLUMN", help="the units that were sampled first")
    survey("--subgroup", metavar="COLUMN", help="1 for the rows to fit, and 0 for the others")
    add(
        "--event",
        metavar="CLASS",
        help="the class that coefficients speak of (default: the second, as declared or sorted)",
    )
    add("--reference", metavar="CLASS", help="the baseline of unordered classes")
    add(
        "--order",
        metavar="LIST",
        nargs="?",
        const=True,
        type=_listed,
        help="the classes from lowest to highest, with commas between; alone, for numbers",
    )
    add("--model", choices=list(MODELS), default="logistic", help="default: logistic")
    add(
        "--method",
        choices=[*METHODS, AUTO, *CLOSED_FORMS],
        help="default: auto, the cheapest that is confirmed; bayes for a generative model",
    )
    add("--link", choices=list(LINKS), help="of a logistic model (default: logit)")
    add("--prior", choices=list(PRIORS), help="of a logistic model's slopes (default: a weak one)")
    for flag, (priors, use) in PRIOR_OPTIONS.items():
        add(f"--prior-{flag}", type=float, metavar="NUMBER", help=f"{' or '.join(priors)}: {use}")
    add(
        "--exempt", metavar="TERM", action="append", help="keeps the default prior; may be repeated"
    )
    add("--group-sd", type=float, metavar="MEAN", help="the prior mean of groups' sds (default: 1)")
    add(
        "--group-lkj", type=float, metavar="SHAPE", help="of their correlations' prior (default: 1)"
    )
    add("--covariance", choices=list(FORMS), help="of a gaussian model (default: shared)")
    add("--seed", type=int, default=0, help="fixes all random numbers (default: 0)")


def _add_files(command: argparse.ArgumentParser, output: str) -> Any:
    command.add_argument(
        "data",
        metavar="DATA",
        help="a CSV, TSV, JSON lines, Excel, Parquet, Feather, Stata or SPSS file, zipped or not",
    )
    command.add_argument("-o", "--output", metavar="FILE", required=True, help=output)
    group = command.add_argument_group(
        "reading DATA (each is worked out from the file if not given)"
    )
    group.add_argument("--separator", metavar="CHARACTER", help="between cells; or tab, or space")
    group.add_argument("--decimal", choices=(".", ","), metavar="MARK", help="a point or a comma")
    group.add_argument("--encoding", help="such as utf-8 or cp1252")
    group.add_argument(
        "--header-line", type=int, metavar="N", help="the line with the column names"
    )
    group.add_argument("--sheet", metavar="NAME", help="of an Excel file")
    group.add_argument(
        "--na-values",
        metavar="LIST",
        type=_listed,
        help="the spellings of missing, with commas between; '' for empty cells alone",
    )
    group.add_argument(
        "--numeric", help="use this column's numbers, even if they look like codes", **_COLUMNS
    )
    group.add_argument(
        "--keep-suspect-rows",
        action="store_true",
        help="read as data what looks like totals, a second header, or rows joined by quotes",
    )
    return group


def _listed(text: str) -> list[str]:
    """As in a CSV file, an item with a comma goes in double quotes."""
    return [item.strip() for item in next(csv.reader([text], skipinitialspace=True))]


def _add_missing(command: argparse.ArgumentParser, ways: dict[str, str]) -> None:
    uses = "; ".join(f"{way}: {use}" for way, use in ways.items())
    command.add_argument("--missing", choices=("raise", *ways), default="raise", help=uses)
