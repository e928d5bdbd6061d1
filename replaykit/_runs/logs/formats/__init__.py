"""All that we know of one format, in one file.

A format has a function for each level at which it differs from the others: `read_message` for a
message, `read_block` for a piece of a message's content, or one that takes a whole log apart. The
first two give None for what is not theirs, because real logs mix formats: a LangChain message holds
Anthropic's blocks, and a trace holds any of them.
"""
