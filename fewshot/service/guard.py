"""What a request must pass before its body is read: its host, its token, its size, and room in the queue."""

import re
import secrets
from collections.abc import Collection

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

LOOPBACK = ("localhost", "127.0.0.1", "::1")
MAX_BODY_BYTES = 256 * 2**20
MAX_REQUESTS, MAX_HELD_BYTES = 256, 2**30  # in hand at once

_OPEN_PATHS = ("/health", "/docs", "/openapi.json")  # which say nothing about the classes


class Guard:
    def __init__(self, app: ASGIApp, hosts: Collection[str], token: str | None) -> None:
        self.app, self._hosts, self._token = app, {host.lower() for host in hosts}, token
        self._requests = self._bytes = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        if refusal := self._refusal(scope, headers := Headers(scope=scope)):
            extra = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}.get(refusal[0], {})
            return await JSONResponse({"detail": refusal[1]}, refusal[0], extra)(scope, receive, send)
        size = int(headers.get("content-length", 0))
        self._requests, self._bytes = self._requests + 1, self._bytes + size
        try:
            return await self.app(scope, receive, send)
        finally:
            self._requests, self._bytes = self._requests - 1, self._bytes - size

    def _refusal(self, scope: Scope, headers: Headers) -> tuple[int, str] | None:
        if (
            re.sub(r":\d+$", "", headers.get("host", "")).strip("[]").lower() not in self._hosts
            and "*" not in self._hosts
        ):
            return 400, "This host name is not allowed. Start the service with --allowed-host to add it."
        given = headers.get("authorization", "").encode("latin-1")
        if (
            self._token
            and scope["path"] not in _OPEN_PATHS
            and not secrets.compare_digest(given, f"Bearer {self._token}".encode())
        ):
            return 401, "Send the header Authorization: Bearer TOKEN."
        if "transfer-encoding" in headers:
            return 411, "Send a Content-Length."
        if (size := int(headers.get("content-length", 0))) > MAX_BODY_BYTES:
            return 413, f"A request is at most {MAX_BODY_BYTES >> 20} MB."
        if scope["method"] == "POST" and (self._requests >= MAX_REQUESTS or self._bytes + size > MAX_HELD_BYTES):
            return 503, "The queue is full. Try again shortly."
        return None
