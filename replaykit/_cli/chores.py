"""The commands that have a model do the user's chores."""
