"""What every request passes through: the limits on size and queue, cancelling on disconnect, metrics and the log."""

import asyncio
import logging
import time
import traceback
from collections.abc import Collection, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from kokanee.server.access import Access
from kokanee.server.limits import BODY_SECONDS, SHORT_REQUEST_BYTES, Limits
from kokanee.server.metrics import Metrics
from kokanee.server.replies import Refusal, refusal_for

DISCONNECTED = 499  # nginx's status for it; counted and logged, never sent

log = logging.getLogger("kokanee.server")


def _answer_for(error: BaseException) -> Refusal:
    """A fault of the server's own is logged by its type and place. Its message could hold a client's text."""
    if refusal := refusal_for(error):
        return refusal
    frames = traceback.extract_tb(error.__traceback__)[-4:]
    log.error("%s at %s", type(error).__name__, " > ".join(f"{Path(f.filename).name}:{f.lineno}" for f in frames))
    return Refusal(500, "the server failed; its log says where")


class _Reply:
    """Notes how far a response has got."""

    def __init__(self, send: Send) -> None:
        self._send = send
        self.status, self.complete = 0, False

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self.status = message["status"]
        else:
            self.complete = not message.get("more_body")
        await self._send(message)


class Guard:
    def __init__(self, app: ASGIApp, limits: Limits, access: Access, metrics: Metrics, routes: Collection[str]) -> None:
        self._app, self._limits, self._access, self._metrics, self._routes = app, limits, access, metrics, routes
        self._running = self._queued_bytes = 0
        metrics.running.set_function(lambda: self._running)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        request, reply, start = Request(scope, receive), _Reply(send), time.perf_counter()
        try:
            self._access.check_site(request.headers)
            body = await self._read(request)
            with self._place(len(body) + len(scope["query_string"])) if request.method == "POST" else nullcontext():
                await self._while_connected(request, body, reply)
        except ClientDisconnect:
            reply.status = DISCONNECTED
        except (Exception, asyncio.CancelledError) as error:
            drained = isinstance(error, asyncio.CancelledError)  # only the end of the drain cancels a request
            refusal = Refusal(503, "the server is stopping") if drained else _answer_for(error)
            if not reply.status:
                await refusal.response()(scope, receive, reply.send)
            elif not reply.complete:  # a stream: its last line says what became of it
                reply.status = refusal.status
                await reply.send({"type": "http.response.body", "body": bytes(refusal.response().body) + b"\n"})
        # The query string, and any path that is not ours, may hold a client's text or key.
        route, seconds = scope["path"] if scope["path"] in self._routes else "other", time.perf_counter() - start
        self._metrics.count(route, reply.status, seconds)
        log.info("%s %d %.0f ms", route, reply.status, 1000 * seconds)

    async def _read(self, request: Request) -> bytes:
        most, body = self._limits.max_body_bytes, bytearray()

        def check(size: int) -> None:
            if size + len(request.scope["query_string"]) > most:
                raise Refusal(413, f"the request is larger than this server's limit of {most} bytes")

        check(int(request.headers.get("content-length", 0)))
        try:
            async with asyncio.timeout(BODY_SECONDS):
                async for chunk in request.stream():
                    body += chunk
                    check(len(body))
        except TimeoutError:
            raise Refusal(408, f"the body did not arrive within {BODY_SECONDS} seconds") from None
        return bytes(body)

    @contextmanager
    def _place(self, size: int) -> Iterator[None]:
        counted = size if size > SHORT_REQUEST_BYTES else 0
        no_room = counted and self._queued_bytes and self._queued_bytes + counted > self._limits.max_queued_bytes
        if no_room or self._running >= self._limits.max_requests:
            raise Refusal(429, "the queue is full: try again shortly", {"Retry-After": "1"})
        self._running += 1
        self._queued_bytes += counted
        try:
            yield
        finally:
            self._running -= 1
            self._queued_bytes -= counted

    async def _while_connected(self, request: Request, body: bytes, reply: _Reply) -> None:
        unread: asyncio.Queue[Message] = asyncio.Queue()
        unread.put_nowait({"type": "http.request", "body": body})
        handler = asyncio.ensure_future(self._app(request.scope, unread.get, reply.send))
        disconnect = asyncio.ensure_future(request.receive())  # the body is read, so nothing else can come
        try:
            await asyncio.wait([handler, disconnect], return_when=asyncio.FIRST_COMPLETED)
            if not handler.done() and not reply.complete:
                handler.cancel()
                await asyncio.wait([handler])
                raise ClientDisconnect
            await handler
        finally:
            handler.cancel()
            disconnect.cancel()
