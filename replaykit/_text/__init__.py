"""Reading facts, dates and commands in text, with one vocabulary."""
