"""JSON in and out of HTTP."""

import json
from typing import Any

from starlette.responses import JSONResponse
from starlette.types import Receive, Scope

from .bodies import MOST_BYTES, parsed
from .refusals import Refusal

_encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False, check_circular=False).encode


class Json(JSONResponse):
    def render(self, content: Any) -> bytes:
        """As ASCII, since a text may hold a lone surrogate."""
        return _encode(content).encode()


async def content_of(scope: Scope, receive: Receive) -> Any:
    """A body past the limit is refused without being read."""
    headers, body = dict(scope["headers"]), bytearray()
    size = int(headers.get(b"content-length", 0))
    kind = headers.get(b"content-type", b"application/json").partition(b";")[0].strip().lower()
    if size <= MOST_BYTES and kind != b"application/json":
        raise Refusal("send JSON, with the header Content-Type: application/json", 415)
    while max(size, len(body)) <= MOST_BYTES:
        if (message := await receive())["type"] != "http.request":
            raise Refusal("the body was cut short", 400)
        body += message.get("body", b"")
        if not message.get("more_body") and len(body) <= MOST_BYTES:
            return parsed(body)
    raise Refusal(f"the body is too large; the limit is {MOST_BYTES:,} bytes", 413)
