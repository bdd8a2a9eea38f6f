"""Frames, formulas and labels, turned into the one design object that models fit."""
