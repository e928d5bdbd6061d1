"""Make scenarios of the files that people already have: logs, traces and lists of cases."""
