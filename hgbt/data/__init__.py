"""From the user's X to binned columns.

`sources` and `frames` open X, `inference` learns what its columns hold, and `schema` turns it into
a `Table` of numbers. `bin_mapper` finds the bins, and `binned` stores the bin numbers, some of them
`bundling` several features into one byte.
"""
