"""One module for each API that models are called through."""
