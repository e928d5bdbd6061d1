"""How text, dates, commands and tool names are read for a verdict.

One more word in a list can flip the verdict of a stored scenario, so the words and patterns are
versioned data: `version1.py`, `version2.py`. Each criterion names the version that it is read
with, and a version that was released never changes. The other files hold the logic, which takes
a version as `words`. Callers outside a verdict leave that out, and get the latest.
"""
