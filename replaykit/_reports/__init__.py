"""Scenarios, trials and reports, as data."""
