"""What lies between HTTP and the routes: access control, security headers, and JSON in and out."""

import hashlib
import hmac
import ipaddress
import json
import sqlite3
from collections.abc import Awaitable, Collection
from functools import lru_cache
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from pydantic_core import PydanticSerializationError, to_json
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from .._active.store.errors import ConflictError, StoreError, UnknownIdError
from .._io.table import quoted
from .._utils.messages import warn
from .schemas import MAX_BODY_BYTES, TOO_DEEP, ErrorResponse, HTTPError

#: These hold no data, and nor do the files under /page/. The page asks for the token itself.
_PUBLIC_PATHS = "/", "/health", "/openapi.json"
_CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_SECURITY_HEADERS = [
    (b"content-security-policy", _CONTENT_SECURITY_POLICY.encode()),
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-store"),
]
#: Clients send the same few values of Host again and again, and parsing one is slow.
_N_CACHED_HOSTS = 64
_STORE_STATUSES = {UnknownIdError: 404, ConflictError: 409}


class Access(NamedTuple):
    """Who may use the service."""

    token: str | None = None
    hosts: Collection[str] = ()  # the names that it answers to, beside those of the loopback


class SecurityMiddleware:
    """Checks each request's host, origin and token, and adds security headers to its response."""

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app = app
        names = map(_host_name, access.hosts)
        self._allowed_names = {name for name in names if name and not is_loopback(name)}
        self._token_digest = None
        if access.token:
            self._token_digest = _digest(access.token.encode(errors="surrogateescape"))
        self._is_allowed_host = lru_cache(_N_CACHED_HOSTS)(self._decide_on_host)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return

        def send_with_headers(message: Message) -> Awaitable[None]:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_SECURITY_HEADERS]
            return send(message)

        try:
            self._check_access(scope["path"], dict(scope["headers"]))
        except HTTPError as error:
            await error_response(error)(scope, receive, send_with_headers)
        else:
            await self._app(scope, receive, send_with_headers)

    def _check_access(self, path: str, headers: dict[bytes, bytes]) -> None:
        host = headers.get(b"host", b"").decode("latin-1")
        if not self._is_allowed_host(host):
            problem = f"the Host {quoted(host)} is not this service's; --allow-host adds one"
            raise HTTPError(problem, 403)
        if b"origin" in headers:
            self._check_origin(headers[b"origin"].decode("latin-1"), host)
        if path in _PUBLIC_PATHS or path.startswith("/page/"):
            return
        if headers.get(b"sec-fetch-site") in (b"cross-site", b"same-site"):
            raise HTTPError("the request comes from another site", 403)
        if self._token_digest:
            scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
            is_right = hmac.compare_digest(_digest(token.strip()), self._token_digest)
            if not is_right or scheme.lower() != b"bearer":
                raise HTTPError("send the service's token, as Authorization: Bearer TOKEN", 401)

    def _decide_on_host(self, host: str) -> bool:
        """Return whether a Host header names this service.

        Another site can point its own name at this address (DNS rebinding), but it cannot pass for
        an address. So any address will do, where there is a token.
        """
        name = _host_name(host)
        if is_loopback(name) or name in self._allowed_names:
            return True
        return self._token_digest is not None and _ip_address(name) is not None

    def _check_origin(self, origin: str, host: str) -> None:
        is_same_origin = origin.partition("://")[2].lower() == host.lower()
        # A proxy may have put this service's own address in Host.
        is_proxied = is_loopback(_host_name(host)) and _host_name(origin) in self._allowed_names
        if not (is_same_origin or is_proxied):
            raise HTTPError(f"the Origin {quoted(origin)} is another site", 403)


def is_loopback(host: str) -> bool:
    address = _ip_address(host)
    return host == "localhost" if address is None else address.is_loopback


def _ip_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def _host_name(location: str) -> str:
    """Return the name in a URL, or in a host with any port. It is empty if that is malformed."""
    try:
        parts = urlsplit(location if "://" in location else f"//{location}")
        if "@" in parts.netloc:
            return ""
        return parts.hostname or ""
    except ValueError:
        return ""


def _digest(token: bytes) -> bytes:
    """Return what is compared in place of a token, so that timing cannot even tell its length."""
    return hashlib.sha256(token).digest()


async def read_json(request: Request) -> Any:
    """Return a request's JSON. A body that is over the limit is rejected without being read."""
    headers = dict(request.scope["headers"])
    _check_size(int(headers.get(b"content-length", 0)))
    media_type = headers.get(b"content-type", b"application/json").partition(b";")[0]
    if media_type.strip().lower() != b"application/json":
        raise HTTPError("send JSON, with the header Content-Type: application/json", 415)

    body = bytearray()
    has_more = True
    while has_more:
        message = await request.receive()
        if message["type"] != "http.request":
            raise HTTPError("the body was cut short", 400)
        body += message.get("body", b"")
        _check_size(len(body))
        has_more = message.get("more_body", False)

    try:
        return json.loads(body)
    except RecursionError:
        raise HTTPError(f"the body {TOO_DEEP}") from None
    except UnicodeDecodeError:
        raise HTTPError("the body is not UTF-8", 400) from None
    except ValueError as error:
        raise HTTPError(f"the body is not JSON: {error}", 400) from None


def _check_size(n_bytes: int) -> None:
    if n_bytes > MAX_BODY_BYTES:
        raise HTTPError(f"the body is too large; the limit is {MAX_BODY_BYTES:,} bytes", 413)


class FastJSONResponse(JSONResponse):
    """JSON by pydantic, which writes a batch of decisions several times as fast as `json`."""

    def render(self, content: Any) -> bytes:
        try:
            return to_json(content, inf_nan_mode="null")
        except (PydanticSerializationError, UnicodeEncodeError):
            # A text may hold a lone surrogate, which UTF-8 cannot, but an ASCII escape can.
            return json.dumps(content, separators=(",", ":"), allow_nan=False).encode()


def error_response(error: Exception) -> Response:
    """Return the response to an `HTTPError`, a `StoreError`, or an error of SQLite."""
    if isinstance(error, StoreError):
        error = HTTPError(str(error), _STORE_STATUSES.get(type(error), 422))
    if isinstance(error, HTTPError):
        headers = {"www-authenticate": "Bearer"} if error.status == 401 else {}
        return FastJSONResponse(ErrorResponse(detail=str(error)), error.status, headers)
    problem = f"the database cannot be written: {error}"
    warn(problem)
    is_full = getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL
    content = ErrorResponse(detail=f"{problem}; nothing was stored or learned")
    return FastJSONResponse(content, 507 if is_full else 503)
