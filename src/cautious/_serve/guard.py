"""Who may talk to the service: the checks before any route, and the headers on every response."""

import hashlib
import hmac
import ipaddress
import sqlite3
from collections.abc import Collection
from functools import lru_cache
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from .._io.table import quoted
from .._utils.messages import warn
from .refusals import Refusal
from .wire import Json

#: They hold no data. The page asks for the token itself.
_OPEN = "/", "/health", "/openapi.json"
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_HEADERS = [
    (b"content-security-policy", _POLICY.encode()),
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-store"),
]


class Access(NamedTuple):
    token: str | None = None
    hosts: Collection[str] = ()  # names that it answers to, beside the loopback's


def is_loopback(host: str) -> bool:
    return host == "localhost" or bool((address := _address(host)) and address.is_loopback)


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def name_in(place: str) -> str:
    """Of a host with or without its port, or of a URL. It is empty if that is malformed."""
    try:
        parts = urlsplit(place if "://" in place else f"//{place}")
        return "" if "@" in parts.netloc else parts.hostname or ""
    except ValueError:
        return ""


def _digest(token: bytes) -> bytes:
    """Comparing digests does not even tell the token's length."""
    return hashlib.sha256(token).digest()


class Guard:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._hosts = (
            app,
            {own for own in map(name_in, access.hosts) if not is_loopback(own)} - {""},
        )
        token = access.token and access.token.encode(errors="surrogateescape")
        self._digest = _digest(token) if token else None
        self._is_own = lru_cache(64)(self._is_own_host)

    def _is_own_host(self, host: bytes) -> bool:
        """Another site can point its own name at this address, but cannot pass for an address."""
        name = name_in(host.decode("latin-1"))
        return is_loopback(name) or name in self._hosts or bool(self._digest and _address(name))

    def _check(self, scope: Scope) -> None:
        headers, path = dict(scope["headers"]), scope["path"]
        if not self._is_own(host := headers.get(b"host", b"")):
            problem = f"the Host {quoted(host.decode('latin-1'))} is not this service's"
            raise Refusal(f"{problem}; --allow-host adds one", 403)
        if (origin := headers.get(b"origin")) is not None:
            is_same = origin.partition(b"://")[2].lower() == host.lower()
            # A proxy may have put this service's own address in Host.
            is_proxied = is_loopback(name_in(host.decode("latin-1"))) and (
                name_in(origin.decode("latin-1")) in self._hosts
            )
            if not (is_same or is_proxied):
                raise Refusal(f"the Origin {quoted(origin.decode('latin-1'))} is another site", 403)
        if path in _OPEN or path.startswith("/page/"):
            return
        if headers.get(b"sec-fetch-site") in (b"cross-site", b"same-site"):
            raise Refusal("the request comes from another site", 403)
        if self._digest:
            scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
            is_right = hmac.compare_digest(_digest(token.strip()), self._digest)
            if not is_right or scheme.lower() != b"bearer":
                raise Refusal("send the service's token, as Authorization: Bearer TOKEN", 401)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        def sending(message: Message) -> Any:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
            return send(message)

        try:
            self._check(scope)
            await self._app(scope, receive, sending)
        except (Refusal, sqlite3.OperationalError) as error:
            await failure_of(error)(scope, receive, sending)


def failure_of(error: Exception) -> Response:
    if isinstance(error, Refusal):
        challenge = {"www-authenticate": "Bearer"} if error.status == 401 else {}
        return Json({"detail": str(error)}, error.status, challenge)
    warn(problem := f"the database cannot be written: {error}")
    is_full = getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL
    return Json({"detail": f"{problem}; nothing was stored or learned"}, 507 if is_full else 503)
