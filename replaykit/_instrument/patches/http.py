"""Stand between the program's HTTP clients and the network, to see its requests to models.

Each library has a file of its own beside this one, which says only how it sends a request and how
its responses are built. All that happens to a request is in `sending`.
"""

from replaykit._instrument.patches import aiohttp_client, botocore_client, httpx_client, signing
from replaykit._instrument.patches.imports import when_imported

_PATCHES = {
    "httpx": httpx_client.patch,
    "httpx2": httpx_client.patch,
    "aiohttp": aiohttp_client.patch,
    "botocore.httpsession": botocore_client.patch,
    "botocore.auth": signing.patch,
    "botocore.crt.auth": signing.patch,
}


def follow_models() -> None:
    """Each run calls this, since a test runner may have reset `sys.meta_path` meanwhile."""
    for module, patch in _PATCHES.items():
        when_imported(module, patch)
