"""Redaction: finding the secrets in a run, and hiding them.

A secret is known by its name (`names`), whether that names a field (`places`) or stands before it
in a text (`labels`) or heads its column (`tables`), or else by its own look (`shapes`). `redact`
gives each one a placeholder, and replaces it wherever it occurs. Cards, identity numbers and codes
get digits instead (`numbers`). `contacts` replaces the recipients in a production thread.

A stored scenario expects a placeholder wherever its golden has one. So these rules may come to
hide more, but never less.
"""
