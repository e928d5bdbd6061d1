"""The APIs that models are called through, one to a file."""
