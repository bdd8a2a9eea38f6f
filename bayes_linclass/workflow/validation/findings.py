"""What a report says of the model itself, whatever the check of its computation finds."""

from dataclasses import asdict, dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from bayes_linclass import _checks
from bayes_linclass.data.columns.curved_terms import slopes_for_readers
from bayes_linclass.data.columns.term_labels import reference_levels
from bayes_linclass.data.design import Design
from bayes_linclass.data.tables.strongest import strongest
from bayes_linclass.fits.bayesian import BayesianFit
from bayes_linclass.fits.curves import contrast_figures, with_contrasts
from bayes_linclass.methods.sensitivity import Refits, under_other_priors
from bayes_linclass.regression.priors.independent import n_fixed
from bayes_linclass.report.digits import interval_text
from bayes_linclass.workflow.assumptions.proportional_odds import obstacle, proportional_odds
from bayes_linclass.workflow.effects.averaging import training_rows
from bayes_linclass.workflow.effects.changes import marginal_effects, wide_marginal_effects
from bayes_linclass.workflow.effects.groups import effects_table
from bayes_linclass.workflow.effects.missing_information import BESIDE, beside_the_estimates
from bayes_linclass.workflow.effects.smooths import sd_places, smooth_table
from bayes_linclass.workflow.prediction.judged import Judged
from bayes_linclass.workflow.prediction.loo import LeaveOneOut, leave_one_out
from bayes_linclass.workflow.validation import words, worth
from bayes_linclass.workflow.validation.estimates import for_readers

# Rows times slopes squared times classes: some seconds of work.
ODDS_EFFORT = 2e10
MOST_EFFECTS, WIDE_EFFECTS, MOST_LEVELS = 300, 20, 80
MOST_ESTIMATES, STRONGEST = 80, 20


@dataclass(frozen=True, eq=False)
class Findings:
    fit: BayesianFit
    design: Design | None
    level: float
    other: Judged | None = None

    def record(self) -> dict[str, Any]:
        return {
            "model": self._model(),
            "level": self.level,
            "estimates": self._estimates(),
            **self._variation(),
            **self._missing_values(),
            "effects": self._effects() if self._in_memory else None,
            "prior_sensitivity": {
                "parameters": len(self._reported),
                "sensitive": list(self._reported.index[self._reported["rests_on_prior"]]),
                "refits": len(self._refits.others),
                "problem": self._refits.problem,
            },
            **worth.of_rows_left_out(self.loo, self.level),
            **worth.of_another_table(self.other, self.level),
            **self._proportional_odds(),
        }

    @cached_property
    def with_evidence(self) -> BayesianFit:
        return self.fit if self.design is None else self.fit.with_evidence(self.design)

    @cached_property
    def loo(self) -> LeaveOneOut | None:
        possible = self._in_memory and not self.fit.schema.lost_its_table_rows
        return leave_one_out(self.fit, self._in_memory) if possible else None

    def level_effects(self) -> list[pd.DataFrame]:
        """A table for each grouping."""
        fit, tables = self.fit, []
        for group in fit.schema.groups:
            tables.append(effects_table(fit, group.name, self.level))
            tables[-1].attrs["cutpoints"] = fit.schema.cutpoint_names
        return tables

    @property
    def _in_memory(self) -> Any:
        return None if self.design is None or self.design.partitioned else self.design

    def _model(self) -> dict[str, Any]:
        fit, schema = self.fit, self.fit.schema
        counts = None if self.design is None else self.design.class_weights()
        return {
            "title": fit.title,
            "heading": f"{schema.label}: {fit.model_name}",
            "words": words.model_in_words(fit),
            "method": fit.method.name,
            "method_name": fit.method_title,
            "generative": fit.generative,
            "formula": None if schema.formula is None else schema.formula.text,
            "label": schema.label,
            "classes": schema.classes,
            "event": None if schema.event is None else schema.class_labels[schema.event],
            **({"order": schema.classes[schema.shown_order]} if schema.order else {}),
            "classes_text": schema.describe_classes(),
            "class_counts": counts,
            "events_text": None if counts is None else words.events_in_words(schema, counts),
            "prior": fit.describe_prior(),
            "rows_used": schema.rows_used,
            "rows_dropped": schema.dropped,
            "missing": schema.missing,
            "rows_text": schema.describe_rows(),
            "rows_in_words": schema.describe_rows(),
            "log_evidence": whole.log_evidence
            if (whole := self.with_evidence).has_evidence
            else None,
            "tried": list(fit.tried),
            **({"no_evidence": reason} if (reason := fit.refusal("evidence")) else {}),
            **({"survey": asdict(schema.survey)} if schema.survey else {}),
        }

    @cached_property
    def _refits(self) -> Refits:
        return under_other_priors(self.fit, self.design)

    @cached_property
    def _parameters(self) -> pd.DataFrame:
        def summary(fit: BayesianFit) -> pd.DataFrame:
            names, values = fit.leading((0.5, *_checks.tails(self.level)))
            return pd.DataFrame(values.T, names, ["mean", "sd", "median", "lower", "upper"])

        table = summary(self.fit)
        return table.assign(rests_on_prior=self._refits.marked(table, summary))

    def _estimates(self) -> dict[str, Any] | None:
        if (fit := self.fit).generative:
            return None
        schema, table = fit.schema, self._for_readers
        size, note = len(table), None
        slopes = size - n_fixed(schema) * schema.n_sets + fit.unchecked
        if slopes > MOST_ESTIMATES or fit.unchecked:
            each = size // schema.n_sets
            table = strongest(table[np.arange(size) % each >= n_fixed(schema)], STRONGEST)[0]
            table = table.assign(name=table.index, compares="")
            note = (
                f"These are the {len(table)} of {slopes:,} that are furthest from no effect, for "
                "their uncertainty."
            )
        else:
            table = for_readers(table, schema, False)
        ratios = fit.gives_odds_ratios
        figures = table[["median", "lower", "upper"]].set_axis(
            ["estimate", "lower", "upper"], axis=1
        )
        with np.errstate(over="ignore"):
            figures = np.exp(figures) if ratios else figures
        kept = table[["name", "compares", "p_direction", "rests_on_prior"]]
        rows = pd.concat([each.reset_index(drop=True) for each in (kept, figures)], axis=1)
        rows.insert(0, "label", table.index)
        # Here, because JSON has no form for an end that is too large for a float.
        rows["text"] = [interval_text(a, b, c, ratios) for a, b, c in figures.to_numpy().tolist()]
        rows["text"] = rows["text"].where(rows["name"].notna(), f"{int(ratios)} (reference)")
        return {"odds_ratios": ratios, "table": rows, "text": words.how_to_read(fit), "note": note}

    @cached_property
    def _reported(self) -> pd.DataFrame:
        first = self.fit.n_coefficients
        variation = self._parameters[first : first + self.fit.n_variation]
        return pd.concat([self._for_readers, variation]) if len(variation) else self._for_readers

    @cached_property
    def _for_readers(self) -> pd.DataFrame:
        """The coefficients, with contrasts in the place of curved terms."""
        fit, size = self.fit, self.fit.n_coefficients
        table = self._parameters[:size].assign(p_direction=fit.direction()[:size])
        if fit.generative or fit.unchecked or not slopes_for_readers(fit.schema).curves:
            return table
        tabulate = partial(contrast_figures, level=self.level)
        contrasts = tabulate(fit)
        contrasts["rests_on_prior"] = self._refits.marked(contrasts, tabulate)
        return with_contrasts(table, contrasts, fit.schema)

    def _variation(self) -> dict[str, Any]:
        fit, found, of_smooths = self.fit, {}, sd_places(self.fit)
        table = self._parameters.rename_axis("name").reset_index()
        if fit.schema.groups:
            own = table[fit.n_coefficients : of_smooths.start]
            found["variation"] = {"text": fit.schema.describe_groups(), "table": own}
        if fit.schema.smooths:
            more = smooth_table(fit, self.level).rename_axis("name").reset_index()
            own = table[of_smooths].reset_index(drop=True).drop(columns="name")
            found["smooths"] = {"table": more[["name", "edf", "k", "k_too_small"]].join(own)}
        return found

    def _missing_values(self) -> dict[str, Any]:
        if (gaps := self.fit.schema.gaps) is None:
            return {}
        table = beside_the_estimates(self._for_readers, self.fit, True)
        table = for_readers(table, self.fit.schema, False).dropna(subset="name")
        kept = ["compares", "mean", "sd", *(name for name in BESIDE if name in table)]
        found = {"rows": gaps.rows, "by_column": gaps.by_column, "auxiliary": gaps.auxiliary}
        return {"imputed": found | {"table": table[kept].rename_axis("label").reset_index()}}

    def _effects(self) -> dict[str, Any]:
        fit, design, level = self.fit, self._in_memory, self.level
        count = len(fit.schema.encoder.columns)
        if fit.is_wide and fit.schema.formula is None:
            matrix = design.rows.in_memory("An effect")
            table = wide_marginal_effects(fit.whole, matrix, None, WIDE_EFFECTS).table(level)
            marked = self._parameters.index[self._parameters["rests_on_prior"]]
            prefixes = [f"{label}: " for label in fit.schema.contrast_names] + [""]
            table["rests_on_prior"] = [any(p + c in marked for p in prefixes) for c in table.index]
            which = f"These are the strongest {WIDE_EFFECTS} of {count:,} columns."
            found = {"rows": matrix.n_rows, "table": table.reset_index(), "problem": None}
            return found | {"note": which}
        if count > MOST_EFFECTS:
            problem = f"There are {count:,} columns, and each takes a pass over the rows."
            return {
                "rows": 0,
                "table": [],
                "problem": f"{problem} contrast() gives any one of them.",
            }
        rows = training_rows(fit, design)
        # So that the two tables of effects point the same way.
        bases = {} if fit.generative else reference_levels(fit.schema)
        long = [name for name, own in fit.schema.encoder.levels.items() if len(own) > MOST_LEVELS]

        def tabulate(each: BayesianFit) -> pd.DataFrame:
            return marginal_effects(each, rows, rows, None, bases, long).table(level)

        try:
            table = tabulate(fit)
        except ValueError as error:
            # As with log(a - b), where one column cannot be changed alone. The rest still stands.
            problem = f"The formula cannot be computed with one column changed alone. {error}"
            return {"rows": rows.n_rows, "table": [], "problem": problem}
        # An average effect cannot rest on the prior unless some parameter does.
        may = self._parameters["rests_on_prior"].any()
        table["rests_on_prior"] = self._refits.marked(table, tabulate) if may else False
        found = {"rows": rows.n_rows, "table": table.reset_index(), "problem": None}
        if long:
            note = f"For {_checks.listing(long)}, with over {MOST_LEVELS} levels, see"
            found["note" if len(table) else "problem"] = f"{note} marginal_effects()."
        return found

    def _proportional_odds(self) -> dict[str, Any]:
        if obstacle(fit := self.fit):
            return {}
        work = fit.schema.n_rows * len(fit.schema.encoder.names) ** 2 * len(fit.schema.classes)
        if not self._in_memory or work > ODDS_EFFORT:
            return {"proportional_odds": None}
        check = proportional_odds(fit, self._in_memory)
        slopes, sds = check.table.to_numpy(), check.sd.to_numpy()
        table = [
            {"name": name, "slopes": own[:-1], "sds": sd, "p_value": own[-1]}
            for name, own, sd in zip(check.table.index, slopes, sds, strict=True)
        ]
        found = {"columns": list(check.sd), "table": table, "differing": check.differing}
        return {"proportional_odds": found | {"text": check._lines, "notes": check._notes[:-2]}}
