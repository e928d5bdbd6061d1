"""Work that a model does on a suite: suggest, improve, and the eval tools."""
