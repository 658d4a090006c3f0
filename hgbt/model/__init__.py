"""A fitted forest, in the user's columns and units, and how to predict with it."""
