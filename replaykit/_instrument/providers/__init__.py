"""The APIs that models are called through, one to a file.

`api` says what we need to know of each, and `request` tells which one a request is for. `events`
and `aws_events` frame their streams, and `refusals` reads their errors. Nothing here knows of an
HTTP client: those are in `patches`.
"""
