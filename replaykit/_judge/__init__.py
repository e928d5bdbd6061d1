"""Our own calls to a model, and the grader."""
