"""The boosting loop: gradients, a sample of rows, a tree for each output, and when to stop."""
