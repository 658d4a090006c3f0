"""Boosting: a learner's rounds on top of a baseline or of earlier trees, and what they show."""
