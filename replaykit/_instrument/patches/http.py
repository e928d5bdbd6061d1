"""Stand between the program's HTTP clients and the network, to see its requests to models.

Each library has a file of its own beside this one, which says only how it sends a request and how
its responses are built. All that happens to a request is in `sending`.
"""

import functools

from replaykit._instrument.patches import aiohttp_client, botocore_client, httpx_client, signing
from replaykit._instrument.patches.imports import when_imported


@functools.cache
def follow_models() -> None:
    when_imported("httpx", httpx_client.patch)
    when_imported("httpx2", httpx_client.patch)
    when_imported("aiohttp", aiohttp_client.patch)
    when_imported("botocore.httpsession", botocore_client.patch)
    when_imported("botocore.auth", signing.patch)
    when_imported("botocore.crt.auth", signing.patch)
