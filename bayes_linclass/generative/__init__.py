"""Generative models (Bishop 4.2): their mathematics and their fits."""
