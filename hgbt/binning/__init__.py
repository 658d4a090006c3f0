"""From a table of numbers to bin numbers.

`mapper` finds the bins, and `columns` stores the bin numbers, some of them `bundling` several
features into one byte. `data` keeps all that together with the labels.
"""
