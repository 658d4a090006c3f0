"""Arithmetic that no order of work changes: sums, random draws, selection, exp and log."""
