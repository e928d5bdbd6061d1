"""The decorators and `wrap`, the active run that they report to, and the guard."""
