"""Factorised precisions, a file for each kind. Only that file reads its factor."""
