"""The commands that look back at earlier replays."""
