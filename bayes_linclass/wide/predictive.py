"""Class probabilities of new rows: their part in the rows' space, and the prior for the rest."""

from dataclasses import dataclass

from bayes_linclass.numerics.rows import Array, Rows, RowSource
from bayes_linclass.regression.predictive import Predictive, Seen
from bayes_linclass.wide.posterior import WidePosterior

# Stated as each row's width, it gives blocks long enough to be worth a product with the basis.
WIDTH = 1_024


@dataclass(frozen=True, eq=False)
class WidePredictive(Predictive):
    wide: WidePosterior

    few_draws = None

    def at(self, rows: Rows) -> Seen:
        return self.of_projected(*self.wide.space.projected(rows))

    def of_projected(self, rows: Rows, outside: Array) -> Seen:
        return self.posterior.layout.columns.at(rows), lambda scales: scales[:, None] ** 2 * outside

    def spreads(self, hyper: Array) -> Array:
        return self.wide.scales(hyper)

    def width(self, numbers: int) -> int:
        return max(WIDTH, numbers // 4)

    def is_sparse(self, rows: RowSource) -> bool:
        return False
