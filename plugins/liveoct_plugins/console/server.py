"""The console's web server, and who may use it."""

import asyncio
import json
import secrets
import socket
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler

from liveoct import InputError, LiveOCTError
from liveoct_plugins.console.actions import Actions
from liveoct_plugins.console.audience import Audience
from liveoct_plugins.console.constants import constants_js

HOST = "127.0.0.1"
MAX_BODY_BYTES = 100_000_000
_LOOPBACK_NAMES = (HOST, "localhost", "::1")
_STATIC = Path(__file__).with_name("static")
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'; form-action 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


class Server:
    """Runs in a thread of its own. Only those who know the token in `address` can watch or steer."""

    def __init__(self, port: int, token: str) -> None:
        try:
            listener = socket.create_server((HOST, port))
        except OSError as error:
            raise InputError(f"can't listen on port {port} ({error.strerror}); choose another with --port") from None
        self._token = token or secrets.token_urlsafe(16)
        self.address = f"http://{HOST}:{listener.getsockname()[1]}/?token={self._token}"
        self.audience = audience = Audience()
        self._actions = Actions(lambda: audience.status.get("run"))
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        self._loop, self._closing = self._runner.get_loop(), asyncio.Event()
        self._thread = threading.Thread(target=self._runner.run, args=(self._serve(listener),), daemon=True)
        self._thread.start()

    def soon(self, action: Callable[..., object], *arguments: Any) -> None:
        """In the server's thread."""
        self._loop.call_soon_threadsafe(action, *arguments)

    def close(self) -> None:
        self.soon(self._closing.set)
        self._thread.join()
        self._runner.close()

    async def _serve(self, listener: socket.socket) -> None:
        app = web.Application(middlewares=[self._guard], client_max_size=MAX_BODY_BYTES)
        app.router.add_get("/pictures", self.audience.serve)
        app.router.add_post(r"/do/{action:\w+}", self._do)
        app.router.add_get(r"/{name:(\w+\.\w+)?}", self._file, name="file")
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.01)
        await runner.setup()
        await web.SockSite(runner, listener).start()
        await self._closing.wait()
        await runner.cleanup()

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        """A foreign Host is a name that was pointed at loopback. Any port will do, since a tunnel has its own."""
        host = request.headers.get("Host", "")
        name = host.rpartition(":")[0] if host.rpartition(":")[2].isdecimal() else host
        if name.strip("[]").lower() not in _LOOPBACK_NAMES:
            raise web.HTTPForbidden(text=f"Open the console as {HOST} or localhost.")
        if request.headers.get("Origin", f"http://{host}") != f"http://{host}":
            raise web.HTTPForbidden(text="Only the console's own page may do this.")
        token = request.query.get("token", "").encode(errors="replace")
        if request.match_info.route.name != "file" and not secrets.compare_digest(token, self._token.encode()):
            raise web.HTTPForbidden(text="Use the whole address that liveoct printed.")
        return await handler(request)

    async def _file(self, request: web.Request) -> web.Response:
        path = _STATIC / (request.match_info["name"] or "index.html")
        if path.name == "constants.js":
            body = constants_js().encode()
        elif path.suffix in _TYPES and path.is_file():
            body = path.read_bytes()
        else:
            raise web.HTTPNotFound
        return web.Response(body=body, content_type=_TYPES[path.suffix], charset="utf-8", headers=_HEADERS)

    async def _do(self, request: web.Request) -> web.Response:
        """Each in a thread of its own, so that a slow change holds up neither a picture nor a bookmark."""
        try:
            reply = await asyncio.to_thread(self._actions.do, request.match_info["action"], await request.read())
        except LiveOCTError as error:
            return web.Response(status=400, text=str(error), headers=_HEADERS)
        except OSError as error:
            return web.Response(status=500, text=f"{error.filename}: {error.strerror}", headers=_HEADERS)
        text = json.dumps(reply, default=lambda array: array.tolist())
        return web.Response(text=text, content_type="application/json", headers=_HEADERS)
