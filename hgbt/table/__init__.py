"""From the user's X to a table of numbers.

`sources` and `frames` open X, `inference` learns what its columns hold, and `schema` turns it into
a `Table`. `labels` is what else is known of the rows.
"""
