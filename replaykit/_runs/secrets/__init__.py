"""Redaction: finding the secrets in a run, and hiding them."""
