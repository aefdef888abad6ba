"""Refuses what the server should not see, before any of it is read: other sites, strangers and large bodies."""

import hmac
import ipaddress
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_JSON_BYTES, MAX_UPLOAD_BYTES = 1_000_000, 20_000_000
UPLOADS = "/documents"
# They show nobody's documents, and the page must load before it can ask for the token.
_PUBLIC = ("/", "/health", "/docs", "/openapi.json")
_PUBLIC_FOLDERS = ("/static/", "/static-offline-docs/")


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


class Guard:
    """Without a token, a request must name a loopback host. A site that points its own name here is thus refused."""

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        limit, received = MAX_UPLOAD_BYTES if scope["path"] == UPLOADS else MAX_JSON_BYTES, 0
        too_large = HTTPException(413, f"the request is over the limit of {limit // 10**6} MB")

        async def counted() -> Message:
            nonlocal received
            message = await receive()
            if (received := received + len(message.get("body", b""))) > limit:
                raise too_large
            return message

        headers = Headers(scope=scope)
        refusal = self._refusal(scope, headers) or (
            too_large if int(headers.get("content-length", 0)) > limit else None
        )
        await (error_response(refusal) if refusal else self._app)(scope, counted, send)

    def _refusal(self, scope: Scope, headers: Headers) -> HTTPException | None:
        host = headers.get("host", "")
        if self._token:
            is_public = scope["method"] in ("GET", "HEAD") and (
                scope["path"] in _PUBLIC or scope["path"].startswith(_PUBLIC_FOLDERS)
            )
            scheme, _, given = headers.get("authorization", "").partition(" ")
            if is_public or (scheme.lower() == "bearer" and hmac.compare_digest(given.encode(), self._token.encode())):
                return None
            return HTTPException(
                401, "send the server's token as `Authorization: Bearer TOKEN`", {"WWW-Authenticate": "Bearer"}
            )
        if not is_loopback(_name_in(host)):
            return HTTPException(400, "the Host must be localhost; to serve under another name, give a --token")
        if scope["method"] != "GET" and headers.get("origin", f"http://{host}") != f"http://{host}":
            return HTTPException(403, "other sites may not use this server")
        return None


def error_response(error: HTTPException) -> JSONResponse:
    """Hugging Face's client reads `error`, and FastAPI's read `detail`."""
    message = str(error.detail).encode(errors="replace").decode()
    return JSONResponse({"error": message, "detail": message}, error.status_code, error.headers)


def _name_in(host: str) -> str:
    try:
        return "" if "@" in host else urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""
