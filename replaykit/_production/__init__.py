"""Capture in production, its database, and traces."""

CAPTURE_VARIABLE = "REPLAYKIT_CAPTURE"
