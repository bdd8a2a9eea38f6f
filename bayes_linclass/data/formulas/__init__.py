"""Reading a formula, and computing its columns for any rows."""
