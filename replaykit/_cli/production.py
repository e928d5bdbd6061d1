"""The commands that look at what production has captured."""
