"""How importance sampling and chains share the time of a step that nobody asked for by name."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

from bayes_linclass._patience import affordable, is_limited, unasked
from bayes_linclass.regression.chains import sampler
from bayes_linclass.regression.sampling import collapsed

# Importance sampling may take this many times as long as chains, or these seconds: it gives the
# evidence too, and can confirm a Gaussian, which predicts sooner than draws do.
HEAD_START, MOMENT = 1.5, 0.5
# Where chains could follow, a pilot must promise this effective size in that time.
RIVAL_ESS = 4_000


@dataclass(frozen=True)
class Budget:
    """`chain_seconds` is what chains are expected to take, or None where they cannot run."""

    chain_seconds: float | None
    has_groups: bool

    @property
    def allows_chains(self) -> bool:
        if self.chain_seconds is None:
            return False
        return bool(affordable(self.chain_seconds / sampler.PATIENCE * 2, 1))

    @property
    def importance_seconds(self) -> float:
        """Where chains could follow."""
        return max(HEAD_START * (self.chain_seconds or 0.0), MOMENT)

    @property
    def _has_a_rival(self) -> bool:
        return is_limited() and self.allows_chains

    def least_ess(self, wanted: int) -> int:
        """Importance sampling gives up if it does not promise this."""
        return min(RIVAL_ESS, wanted // 2) if self._has_a_rival else 0

    def for_importance(self) -> AbstractContextManager[None]:
        if not self._has_a_rival:
            return nullcontext()
        return unasked(self.importance_seconds / (collapsed.PATIENCE if self.has_groups else 1))
