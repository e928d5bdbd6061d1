"""Sign a request to AWS again, after a trial has changed its model or its tools.

The signature covers the path and the body. boto3, and the AWS clients of the model SDKs, all sign
with botocore before they send, so during a trial we keep the signers that they use.
"""

from types import ModuleType
from typing import Any
from weakref import WeakKeyDictionary

from replaykit._instrument.active import Scope, current_strand
from replaykit._instrument.patches import Function, replace_once

_SIGNERS: WeakKeyDictionary[Scope, dict[str, Any]] = WeakKeyDictionary()
"""For each trial, by the credential that a signature names: a key's id, a region and a service."""


def patch(module: ModuleType) -> None:
    for name in ("SigV4Auth", "CrtSigV4Auth"):
        if signer := vars(module).get(name):
            replace_once(signer, "add_auth", _add_auth)


def signed_again(method: str, url: str, headers: dict[str, str], content: bytes) -> dict[str, str]:
    """The headers for a changed request. They are the same if it was not signed."""
    strand = current_strand()
    signers = _SIGNERS.get(strand.scope, {}) if strand else {}
    signer = signers.get(_credential(headers.get("authorization", "")))
    if signer is None:
        return headers
    from botocore.awsrequest import AWSRequest  # type: ignore[import-untyped]

    stale = ("authorization", "x-amz-date", "x-amz-content-sha256", "connection")
    kept = {name: value for name, value in headers.items() if name not in stale}
    request = AWSRequest(method, url, kept, content)
    signer.add_auth(request)
    return dict(request.headers.items())


def _add_auth(add_auth: Function, signer: Any, /, request: Any) -> None:
    strand = current_strand()
    if strand is None or strand.scope.guard is None:
        add_auth(signer, request)
        return
    if strand.scope.is_offline and signer.credentials is None and "bedrock" in signer._service_name:
        return  # It is never sent, so it needs no credentials.
    add_auth(signer, request)
    if credential := _credential(request.headers.get("Authorization") or ""):
        _SIGNERS.setdefault(strand.scope, {})[credential] = signer


def _credential(authorization: str) -> str:
    return authorization.partition("Credential=")[2].partition(",")[0]
