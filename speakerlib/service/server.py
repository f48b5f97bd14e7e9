"""Starts the service, and runs it until a signal stops it."""

import gc
import logging
import socket
from contextlib import suppress

import uvicorn
from starlette.types import ASGIApp

from speakerlib.errors import InputError, require
from speakerlib.service.access import Guard, is_loopback

TOKEN_VARIABLE = "SPEAKERLIB_TOKEN"
_GC_THRESHOLDS = (700, 1, 1)  # Python's usual first one, with the older generations collected almost as often.


def listen(host: str, port: int, token: bytes) -> socket.socket:
    """Returns a listening socket. Its callers wait until `run` starts."""
    require(token or is_loopback(host), f"host={host} is not loopback, so it needs a token; set {TOKEN_VARIABLE}")
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError, TypeError) as error:
        raise InputError(f"cannot listen on host={host} port={port}: {error}") from None
    # Otherwise the body of an answer would wait up to 40 ms for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _collect_garbage_promptly() -> None:
    """Keeps earlier revisions of the gallery, and the audio of refused requests, from piling up in cycles."""
    gc.collect()
    gc.freeze()  # What is loaded by now stays, so a full collection has little to look at.
    gc.collect()  # Python spaces full collections by the number of objects that survived the last one.
    gc.set_threshold(*_GC_THRESHOLDS)


def run(app: ASGIApp, listener: socket.socket, token: bytes) -> None:
    """Prints the address, and serves. After SIGTERM or SIGINT, it finishes the requests under way and returns."""
    # The caller is told what is wrong with a request, and an access log would name people.
    logging.getLogger("python_multipart").setLevel(logging.CRITICAL)
    config = uvicorn.Config(
        Guard(app, token),
        http="h11",
        ws="none",
        lifespan="off",
        proxy_headers=False,
        access_log=False,
        loop="asyncio",
        log_level="error",
    )
    config.load()
    _collect_garbage_promptly()
    host, port = listener.getsockname()[:2]
    with suppress(KeyboardInterrupt):
        print(f"ready at http://{f'[{host}]' if ':' in host else host}:{port}", flush=True)
        uvicorn.Server(config).run([listener])
