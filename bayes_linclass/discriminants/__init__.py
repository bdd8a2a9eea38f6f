"""Discriminant functions (Bishop 4.1): their mathematics and their fits."""
