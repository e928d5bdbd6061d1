"""A run in progress, which writes down each turn, tool call and model request."""
