"""Completed tables: how they are made, or read from a list, and fitted."""
