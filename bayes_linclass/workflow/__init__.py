"""Questions put to a fit: validation, leave-one-out, comparison, effects and decisions."""
