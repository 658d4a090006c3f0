"""Prediction: a few rows `walk` down the trees, and many go through a `replay` of the splits."""
