"""Sizes past which work is refused before anything is allocated (see docs/limits.md)."""

COEFFICIENTS = 5_000
# Of sparse rows under a ridge, which chains fit without a covariance. Their draws take 1 GB.
SPARSE_COEFFICIENTS = 100_000
# Up to this many, a fit takes milliseconds whatever the rows, and does not use their space.
FEW_COLUMNS = 300
CLASSES = 200
# Of one smooth.
KNOTS = 500
LEVELS = 2_000
CELLS = 500_000_000
# A generative model holds about eight arrays of this size at once.
DENSITY_PARAMETERS = 60_000_000
TWIN_PARAMETERS = 2_000
# NUTS, and a check against draws, hold every draw of every one.
LEVEL_EFFECTS = 20_000
BINS = 1_000_000
THRESHOLDS = 10_000
# Each is regressed on all of the others. A category counts once for each level but its first.
IMPUTING_COLUMNS = 300
COMPLETED_TABLES = 2_000
# Incomplete rows, once each is repeated as often as its weight says.
IMPUTED_REPEATS = 2_000_000


def is_wide(n_rows: int, n_columns: int) -> bool:
    """Whether a table is better fitted in its rows' space."""
    return n_columns > max(n_rows, FEW_COLUMNS)


def require(size: float, limit: int, what: str, cure: str) -> None:
    if size > limit:
        raise ValueError(f"Too many {what}: {size:,.0f}, and the limit is {limit:,}. {cure}")
