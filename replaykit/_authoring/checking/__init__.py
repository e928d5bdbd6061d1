"""What can be said of a scenario without running its agent: for `check`, and after `record`."""
