"""Losses: their gradients, their values and their best constant. They know nothing of trees."""
