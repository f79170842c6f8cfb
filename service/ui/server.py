"""The site's HTTP server: on loopback, behind the token, and for GET requests only."""

import hmac
import re
import sys
import traceback
from collections.abc import Mapping
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

from ...trainables.errors import InputError
from ..client import Client
from ..errors import ClusterError
from .pages import POLICY, NoSuchPage, Pages

# Any port, for tunnels. Another name means that a foreign site has pointed its own at this machine.
_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)
_COOKIE = "evotune_ui"
_HEADERS = {
    "Content-Type": "text/html; charset=utf-8",
    "Content-Security-Policy": f"{POLICY}; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_SCRIPT = Path(__file__).with_name("live.js")


class Site(ThreadingHTTPServer):
    def __init__(self, client: Client, token: str, port: int) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.pages = Pages(client)
        # The token can run code on the local cluster, and a browser sends a cookie to every port of a host.
        # So the link and the cookie hold a key that opens this site alone.
        self.key = hmac.new(token.encode(), b"evotune ui", "sha256").hexdigest()[:32]
        self._token = token

    @property
    def link(self) -> str:
        """Logs a browser in."""
        return f"http://127.0.0.1:{self.server_port}/?token={self.key}"

    def accepts(self, offered: str) -> bool:
        return any(hmac.compare_digest(offered.encode(), own.encode()) for own in (self.key, self._token))


class _Handler(BaseHTTPRequestHandler):
    server: Site  # pyright: ignore[reportIncompatibleVariableOverride]

    def do_GET(self) -> None:
        url, pages = urlsplit(self.path), self.server.pages
        query = parse_qs(url.query)
        if not _HOST.fullmatch(self.headers.get("Host", "")):
            self._refuse(HTTPStatus.FORBIDDEN, "This site answers only as 127.0.0.1 or localhost.")
        elif any(map(self.server.accepts, query.get("token", []))):
            cookie = f"{_COOKIE}={self.server.key}; Path=/; HttpOnly; SameSite=Lax"
            self._send(HTTPStatus.SEE_OTHER, "", {"Location": "/", "Set-Cookie": cookie})
        elif not any(map(self.server.accepts, self._credentials())):
            self._refuse(HTTPStatus.UNAUTHORIZED, "Open the link that evotune ui printed when it started.")
        elif url.path == f"/{_SCRIPT.name}":
            self._send(HTTPStatus.OK, _SCRIPT.read_text(), {"Content-Type": "text/javascript"})
        else:
            try:
                page = pages.render([unquote(part) for part in url.path.split("/") if part], query)
            except (NoSuchPage, InputError) as error:
                self._refuse(HTTPStatus.NOT_FOUND, str(error))
            except (ClusterError, OSError) as error:
                self._refuse(HTTPStatus.BAD_GATEWAY, str(error))
            except Exception:
                traceback.print_exc(file=sys.stderr)
                self._refuse(HTTPStatus.INTERNAL_SERVER_ERROR, "The terminal of evotune ui says why.")
            else:
                self._send(HTTPStatus.OK, page)

    def log_message(self, format: str, *args: object) -> None:
        """A request's line may hold the token."""

    def _credentials(self) -> list[str]:
        cookies = re.findall(rf"\b{_COOKIE}=(\w+)", self.headers.get("Cookie", ""))
        return [*cookies, self.headers.get("Authorization", "").removeprefix("Bearer ")]

    def _refuse(self, status: HTTPStatus, reason: str) -> None:
        self._send(status, self.server.pages.refusal(status.phrase, reason))

    def _send(self, status: HTTPStatus, text: str, headers: Mapping[str, str] | None = None) -> None:
        body = text.encode(errors="replace")
        # The reader may have moved on to another page.
        with suppress(ConnectionError):
            self.send_response(status)
            for name, value in {**_HEADERS, **(headers or {}), "Content-Length": str(len(body))}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)
