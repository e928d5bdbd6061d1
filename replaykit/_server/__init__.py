"""The Evals page and its routes."""
