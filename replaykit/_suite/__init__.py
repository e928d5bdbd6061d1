"""Scenarios, trials and reports, and the files and the history that hold them."""
