"""What a fit says of its columns and groups: effects, contrasts and hypotheses."""
