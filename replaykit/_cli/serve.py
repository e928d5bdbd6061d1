"""`replaykit serve`."""
