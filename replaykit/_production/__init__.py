"""Capture in production, its database, and traces.

`capture` turns it on. A `session` follows one run, and the `writer` stores runs in the `database`
from a thread of its own. `threads` reads them back, `joining` a conversation's turns into one run.
"""

CAPTURE_VARIABLE = "REPLAYKIT_CAPTURE"
