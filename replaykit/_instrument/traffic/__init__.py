"""See, change and answer the requests that an agent sends to its models."""
