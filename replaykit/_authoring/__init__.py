"""Making and changing scenarios."""
