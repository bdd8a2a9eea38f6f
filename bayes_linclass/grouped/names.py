"""What a grouped model's sds, correlations and level effects are called."""

from itertools import product

from bayes_linclass.data.groups.factor import GroupFactor
from bayes_linclass.data.schema import Schema, unique_names
from bayes_linclass.grouped.layout import Layout


def sd_names(schema: Schema) -> list[str]:
    return unique_names([f"sd({term} | {g.name})" for g in schema.groups for term in g.terms])


def correlation_names(schema: Schema, layout: Layout) -> list[str]:
    pairs = zip(schema.groups, layout.factors, strict=True)
    names = [f"cor({g.terms[i]}, {g.terms[j]} | {g.name})" for g, f in pairs for i, j in f.pairs]
    return unique_names(names)


def term_names(schema: Schema, group: GroupFactor) -> list[str]:
    """Of one level's effects."""
    if schema.n_sets == 1:
        return group.terms
    return [f"{label}: {term}" for label, term in product(schema.contrast_names[1:], group.terms)]


def effect_names(schema: Schema) -> list[str]:
    return unique_names(
        [
            f"{term} | {group.name} = {level}"
            for group in schema.groups
            for level, term in product(map(level_text, group.levels), term_names(schema, group))
        ]
    )


def level_text(level: object) -> str:
    return ":".join(map(str, level)) if isinstance(level, tuple) else str(level)
