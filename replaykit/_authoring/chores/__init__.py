"""The parts of `suggest`, `improve` and `eval_tools`."""
