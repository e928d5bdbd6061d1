"""Capture in production, its database, and traces.

`capture` turns it on. A `session` follows one run, and the `writer` stores runs in the `database`
from a thread of its own. `threads` reads them back, and joins a conversation's turns into one run.
`traces` finds out whether OpenTelemetry is in use, and `spans` then reports runs and trials to it.
"""

CAPTURE_VARIABLE = "REPLAYKIT_CAPTURE"
