"""A fitted model, in the user's columns and units, and how it is stored."""
