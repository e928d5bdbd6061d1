"""Readers of transcripts and traces."""
