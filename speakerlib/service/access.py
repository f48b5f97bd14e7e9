"""Who may call the service."""

import hmac
import ipaddress
import re

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from speakerlib.service.answers import refusal

_PORT = re.compile(r":\d+$")


def is_loopback(host: str) -> bool:
    """Returns whether this is an address of this machine alone. No name is looked up, since it could be rebound."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class Guard:
    """Refuses web pages and, if there is a token, whoever lacks it. It runs before any body is read."""

    def __init__(self, app: ASGIApp, token: bytes) -> None:
        self._app = app
        self._token = token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._responder(Headers(scope=scope))(scope, receive, send)

    def _responder(self, headers: Headers) -> ASGIApp:
        # Browsers add these headers to a page's requests, and no script can leave them out.
        if "origin" in headers or headers.get("sec-fetch-site", "none") != "none":
            return refusal(403, "web pages may not call this service")
        if self._token:
            scheme, _, token = headers.get("authorization", "").encode("latin-1").partition(b" ")
            if scheme.lower() != b"bearer" or not hmac.compare_digest(token, self._token):
                return refusal(401, "send the token as Authorization: Bearer TOKEN", {"WWW-Authenticate": "Bearer"})
        elif not is_loopback(_PORT.sub("", headers.get("host", "")).strip("[]")):
            return refusal(403, "without a token, the host must be localhost or a loopback address")
        return self._app
