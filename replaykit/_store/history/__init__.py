"""The reports of earlier replays, in SQLite."""
