"""`replaykit serve`."""

import importlib.util
from pathlib import Path

import click

from replaykit._cli.common import note, root_option, say
from replaykit._errors import UsageError


@click.command()
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8377,
    show_default=True,
    help="On 127.0.0.1. With 0, any that is free.",
)
@root_option
def serve(port: int, root: Path | None) -> None:
    """Serve the Evals page, to this machine only."""
    if not all(map(importlib.util.find_spec, ["fastapi", "uvicorn"])):
        raise UsageError(
            "serve needs the web extra. In a checkout of replaykit, run: pip install '.[web]'"
        )
    from replaykit._server.app import Server

    server = Server(root, port)
    say(f"The Evals page is at {server.link}")
    note("Whoever has this link can run your agents and their tools. Ctrl-C stops the server.")
    server.run([server.listener])
