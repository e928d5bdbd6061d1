"""The Evals page and its routes.

`app` starts the server and guards it. `api` has the JSON routes and `pages` the HTML ones, and both
reach the project through `evals`. Runs and chats are `jobs`, each with a process of its own. The
server holds no logic about scenarios or verdicts: it calls what the command line calls.
"""
