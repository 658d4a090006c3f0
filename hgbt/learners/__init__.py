"""Learners grow trees on one kind of hardware. `protocol` is all that boosting sees of them."""
