"""The processes that run the user's code, so that the server itself never imports it.

Each run and each chat has a fresh one. `child`, `jobs` and `chats` are the server's side, and
`channel`, `run_worker` and `chat_worker` are the other.
"""
