"""Read the logs and traces of conversations that people already have.

`files` turns a file's text into data, and `finding` says which conversations the data holds. A list
of messages is read by `messages`, with the help of `formats`. `sessions` unwraps the messages of
some frameworks. `spans` reads each tracer's steps, and `traces` joins them. All of them produce the
events of `_llm.content`, which `conversation` cuts into turns.
"""
