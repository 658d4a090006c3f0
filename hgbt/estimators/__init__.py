"""scikit-learn's contract: parameters, validation of input, fitted attributes and tags."""
