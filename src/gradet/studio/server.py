"""Running the studio on loopback."""

import secrets
import socket
import sys
import threading
import webbrowser
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import uvicorn

from gradet.errors import GradetError
from gradet.studio.app import Studio

# The browser keeps unsaved edits by port, so a studio that starts again should have the same one.
USUAL_PORT = 8377


def serve(folder: Path, port: int | None, announce: Callable[[str], None], browser: bool) -> None:
    """Serve until Ctrl-C. `announce` gets the address, with its token."""
    studio, token = Studio(folder), secrets.token_urlsafe(24)
    sys.setswitchinterval(0.001)  # a request waits so long for the interpreter at each step, while kernels are loaded
    config = uvicorn.Config(
        studio.app(token),
        log_level="error",
        lifespan="off",
        ws="none",
        proxy_headers=False,
        timeout_graceful_shutdown=3,
    )
    with _listen(port) as listener, suppress(KeyboardInterrupt):
        address = f"http://127.0.0.1:{listener.getsockname()[1]}/{token}/"
        try:
            announce(address)
            if browser:
                threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
            uvicorn.Server(config).run([listener])
        finally:
            studio.close()


def _listen(port: int | None) -> socket.socket:
    try:
        listener = socket.create_server(("127.0.0.1", USUAL_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return _listen(0)
        raise GradetError(
            f"port {port} cannot be used ({error.strerror}); choose another, or leave out --port"
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each answer waits 40 ms for an acknowledgement
    return listener
