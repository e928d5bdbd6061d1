"""Answering a trial's calls to tools and to models."""
