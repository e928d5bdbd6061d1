"""Writing down what an agent does."""
