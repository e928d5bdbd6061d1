"""Read the logs, traces and lists of cases that people already have.

`files` turns a file's text into data, and `finding` says which conversations the data holds. The
files in `formats` translate their format into `events`, which `conversation` cuts into turns.
Nothing here knows the run model: it is the model that makes a `Run` of a conversation.
"""
