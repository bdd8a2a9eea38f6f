"""Arithmetic that every family of models shares: arrays in, frozen results out.

Shapes, stated once. There are n rows, d columns, K classes and C = K - 1 linear predictors, each
against class 0. One predictor has M coefficients (d, and the intercept first if there is one).
A coefficient vector has P = C * M entries, class by class. Rows are always the last axis of a
predictor: (C, n), or (C, S, n) for S draws. `theta` is a vector on standardised columns.
"""
