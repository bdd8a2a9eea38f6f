"""Whether to trust a posterior, and what it says: checks, leave-one-out, effects and decisions."""
