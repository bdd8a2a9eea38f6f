"""Class labels, and what the classes are to one another."""
