"""The form of an e-mail message.

Its content is its headers and its `body`, which for a multipart message is the list of its parts.
The body is stored as it reads, not as it travels, so that criteria and redaction can see into it.
"""

import base64
import quopri
from typing import Any

from replaykit._runs.values.classes import attributes_of, blank, with_attributes
from replaykit._runs.values.forms.form import Form, Parts

# Nobody chooses these. They are served, but not compared.
_MECHANICAL = ("date", "message-id", "mime-version", "content-type", "content-transfer-encoding")
_POLICIES = ("compat32", "default", "SMTP", "SMTPUTF8", "HTTP", "strict")
_ENCODERS: dict[str, Any] = {"base64": base64.encodebytes, "quoted-printable": quopri.encodestring}


def _parts(message: Any) -> Parts:
    import email.policy

    headers = [[name, str(value)] for name, value in message.items()]
    content: dict[str, Any] = {}
    for name, value in headers:
        if name.lower() not in _MECHANICAL:
            content[name] = f"{content[name]}, {value}" if name in content else value
    content["body"] = _body(message)

    attributes = attributes_of(message)
    del attributes["_headers"], attributes["_payload"], attributes["_charset"]
    for name in _POLICIES:
        if message.policy is getattr(email.policy, name):
            attributes["policy"] = name
    return content, {"headers": headers, "attributes": attributes}


def _body(message: Any) -> Any:
    if message.is_multipart() or not _transfer_encoding(message):
        return message.get_payload()
    body = message.get_payload(decode=True)
    if body is None or message.get_content_maintype() != "text":
        return body
    return body.decode(message.get_content_charset("ascii"), "surrogateescape")


def _message(cls: type, content: dict[str, Any], state: dict[str, Any]) -> Any:
    import email.policy

    message = with_attributes(blank(cls), state["attributes"])
    if message.policy not in _POLICIES:
        raise ValueError("its policy is not a standard one")
    message.policy = getattr(email.policy, message.policy)
    with_attributes(message, {"_headers": [], "_payload": None, "_charset": None})
    for name, value in state["headers"]:
        message.set_raw(*message.policy.header_store_parse(name, value))

    body = content["body"]
    if isinstance(body, str | bytes) and (encoding := _transfer_encoding(message)):
        if isinstance(body, str):
            body = body.encode(message.get_content_charset("ascii"), "surrogateescape")
        body = _ENCODERS.get(encoding, bytes)(body)
    message.set_payload(body)
    return message


def _transfer_encoding(message: Any) -> str:
    return str(message.get("Content-Transfer-Encoding", "")).strip().lower()


FORMS = {"email.Message": Form(_parts, _message, covers_subclasses=True)}
