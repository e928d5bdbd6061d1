"""The decorators, `wrap`, and the active run that they report to."""
