"""A posterior against a reference: its verdict, its draws, and its report."""
