"""Work that the page does not wait for: loops in threads, long jobs, and the processes that train."""

import logging
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from gradet.errors import GradetError
from gradet.tasks.batch.outputs import InTheWay


def explained(error: Exception) -> str:
    """What to tell the user."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, GradetError | OSError):
        return str(error)
    logging.getLogger("gradet").error("gradet: an unexpected error in the studio", exc_info=error)
    return f"unexpected {type(error).__name__}: {error}"


class Worker:
    """A process of low priority, so that training neither slows the page nor takes the server down with it.

    Unlike a pool's, it does not hold up the studio's end, and does not outlive a kill.
    """

    def __init__(self) -> None:
        self._pipe: Connection | None = None

    def call[Result](self, function: Callable[..., Result], *arguments: object) -> Result:
        """Run a function there, and wait for it."""
        if not self._pipe:
            self._pipe, theirs = multiprocessing.Pipe()
            multiprocessing.get_context("spawn").Process(target=_work, args=[theirs], daemon=True).start()
            theirs.close()
        try:
            self._pipe.send((function, arguments))
            result, error = self._pipe.recv()
        except EOFError, OSError:
            self.rest()
            raise GradetError("its process was ended, perhaps for lack of memory; close other programs") from None
        if error:
            raise error
        return result

    def rest(self) -> None:
        """Let the process go. The next call starts another."""
        if self._pipe:
            self._pipe.close()
        self._pipe = None


def _work(pipe: Connection) -> None:
    def follow_parent() -> None:
        parent = multiprocessing.parent_process()
        assert parent
        parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if sys.platform != "win32":
        os.nice(10)
    threading.Thread(target=follow_parent, daemon=True).start()
    with suppress(EOFError, ConnectionError):
        while True:
            function, arguments = pipe.recv()
            try:
                outcome: tuple[object, Exception | None] = function(*arguments), None
            except Exception as error:
                outcome = None, GradetError(explained(error)) if not isinstance(error, GradetError) else error
            pipe.send(outcome)


class Loop:
    """Repeats a step in a thread: at once while it returns true, and otherwise after a pause or a `wake`."""

    def __init__(self, step: Callable[[], bool], pause: float = 1.0) -> None:
        self._step, self._pause, self._woken, self._stopped = step, pause, threading.Event(), False
        self._started = threading.Lock()

    def wake(self) -> None:
        """Take a step soon. The first call starts the thread."""
        self._woken.set()
        if self._started.acquire(blocking=False):
            threading.Thread(target=self._run, daemon=True).start()

    def stop(self) -> None:
        """End after this step."""
        self._stopped = True
        self._woken.set()

    def _run(self) -> None:
        while not self._stopped:
            self._woken.clear()
            try:
                if self._step():
                    continue
            except Exception as error:
                explained(error)
            self._woken.wait(self._pause)


class Job:
    """One long task at a time, whose `state` any tab can show: running, or with a result or an error."""

    def __init__(self) -> None:
        self.state: dict[str, Any] = {}
        self._running = threading.Lock()

    def start(self, work: Callable[[], dict[str, Any]]) -> None:
        """Do the work in a thread, unless the last is still going."""

        def run() -> None:
            try:
                self.state = {"result": work()}
            except Exception as error:
                refused = isinstance(error, InTheWay)
                self.state = {"error": explained(error).rpartition("; ")[0] if refused else explained(error)}
                self.state["replaceable"] = refused
            finally:
                self._running.release()

        if self._running.acquire(blocking=False):
            self.state = {"running": True}
            threading.Thread(target=run, daemon=True).start()
