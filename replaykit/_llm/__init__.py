"""Model APIs: their formats, the agent's requests to them, and our own."""
