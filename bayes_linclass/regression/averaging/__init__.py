"""Averages over a posterior's draws that need only a few of them."""
