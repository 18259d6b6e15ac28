"""The server's life: bind, load, serve, drain, exit."""

from __future__ import annotations

import asyncio
import gc
import logging
import signal
import sys
from concurrent.futures import Future
from contextlib import closing
from typing import TYPE_CHECKING

from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.log import server_logger

from socore._config import EngineArgs, FrontendArgs
from socore._server.app import make_app
from socore._server.listener import BACKLOG, Listener

if TYPE_CHECKING:
    from socore._api.service import Service

logger = logging.getLogger("socore.server")

_ERROR_FLUSH_SECONDS = 1.0
"""Time for the errors of unfinished requests to reach their clients."""


def serve(engine_args: EngineArgs, frontend_args: FrontendArgs) -> int:
    """Serve until SIGTERM or SIGINT, or until the engine dies, and return the exit status."""
    with closing(Listener(frontend_args)) as listener:
        from socore._api.service import Service  # Slow to import, so a port in use is reported first.

        # While loading, SIGTERM unwinds the stack as Ctrl-C does, which stops the workers that have started.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        engine_failure: Future[BaseException] = Future()
        with closing(Service(engine_args, frontend_args, on_death=engine_failure.set_result)) as service:
            gc.freeze()  # A full collection would walk all of torch and transformers in mid-request.
            # A thread that lets go of the GIL, as the engine's and the event loop's do all the time, waits
            # this long to get it back from a busy one. The default is 5 ms.
            sys.setswitchinterval(0.0005)
            name = (*frontend_args.served_model_name, engine_args.model)[0]
            asyncio.run(_run(service, listener, frontend_args, name, engine_failure))
    return 1 if engine_failure.done() else 0


async def _run(
    service: Service, listener: Listener, args: FrontendArgs, name: str, engine_failure: Future[BaseException]
) -> None:
    from socore._api.service import pages

    loop = asyncio.get_running_loop()
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, stop.set)
    engine_failure.add_done_callback(lambda _: loop.call_soon_threadsafe(stop.set))

    runner = web.AppRunner(
        make_app(service, args, listener.socket.getsockname()[0]),
        handler_cancellation=True,  # This is what aborts the jobs of a client that has gone.
        keepalive_timeout=args.client_timeout,  # It runs until the next request's headers are complete.
        access_log=None,
        shutdown_timeout=_ERROR_FLUSH_SECONDS,
    )
    server_logger.addFilter(_is_safe_to_log)
    await runner.setup()
    try:
        listener.listen()
        await web.SockSite(runner, listener.socket, ssl_context=listener.tls, backlog=BACKLOG).start()
        logger.info("Serving %s at %s", name, listener.url)
        for path, title in pages(service).items():
            logger.info("%s: %s%s", title, listener.url, path)
        await stop.wait()
        stop.clear()
        if engine_failure.done():
            logger.error("Exiting, because the engine has died: %r", engine_failure.result())
            await asyncio.sleep(_ERROR_FLUSH_SECONDS)
        else:
            await _drain(service, args.shutdown_timeout, stop)
        await asyncio.to_thread(service.close)
    finally:
        await runner.cleanup()


def _is_safe_to_log(record: logging.LogRecord) -> bool:
    """aiohttp logs malformed HTTP with a traceback that quotes it, and so might quote a key or a prompt."""
    return not (
        record.exc_info and isinstance(record.exc_info[1], HttpProcessingError | web.RequestPayloadError)
    )


async def _drain(service: Service, timeout: float, stop: asyncio.Event) -> None:
    """The port stays open meanwhile, so that /health and new requests get a 503 and not a reset."""
    logger.info("Shutting down: running requests have %g s to finish. Signal again to stop now.", timeout)
    waits = [asyncio.create_task(service.drain(timeout)), asyncio.create_task(stop.wait())]
    await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
    for wait in waits:
        wait.cancel()
