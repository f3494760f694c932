"""Videos over the network. An address may hold a password, so no library's message is passed on."""

import io
import math
import os
import tempfile
import urllib.request
from collections.abc import Callable
from http.client import HTTPException, HTTPResponse
from pathlib import Path
from typing import BinaryIO
from urllib.error import HTTPError, URLError
from urllib.parse import quote, unquote, urlsplit

from gradet.errors import ImageError

FAILURES = (OSError, HTTPException, ValueError)  # of a request
_PIECE = 1 << 18


def request(url: str, timeout: float) -> HTTPResponse:
    """A response whose body is still to be read. A password goes only to the host that it was given for."""
    parts = urlsplit(quote(url, safe="%/:?#[]@!$&'()*+,;="))
    bare = parts._replace(netloc=parts.netloc.rpartition("@")[2])
    passwords = urllib.request.HTTPPasswordMgrWithPriorAuth()
    if parts.username:
        login = unquote(parts.username), unquote(parts.password or "")
        passwords.add_password(None, f"{bare.scheme}://{bare.netloc}/", *login, is_authenticated=True)
    logins = urllib.request.HTTPBasicAuthHandler(passwords), urllib.request.HTTPDigestAuthHandler(passwords)
    return urllib.request.build_opener(*logins).open(bare.geturl(), timeout=timeout)


def cause(error: BaseException) -> str:
    """Why a request or connection failed, in words that cannot hold the address."""
    if isinstance(error, HTTPError):
        return f"HTTP status {error.code}"
    if isinstance(error, URLError) and isinstance(error.reason, OSError):
        return cause(error.reason)
    if isinstance(error, TimeoutError) or type(error).__name__ == "ExitError":  # which is PyAV's timeout
        return "timed out"
    return getattr(error, "strerror", None) or type(error).__name__


class Download(os.PathLike[str]):
    """A remote file that goes into a temporary one as far as it is read, so that any number of passes fetch it once.

    `size` is its stated length, and `failure` makes the message for an error. As a path, it is fetched to its end.
    """

    def __init__(self, remote: BinaryIO, size: int | None, failure: Callable[[Exception], str]) -> None:
        self._remote, self._size, self._failure = remote, size, failure
        self._folder = tempfile.TemporaryDirectory(prefix="gradet-", ignore_cleanup_errors=True)
        self.path, self._fetched = Path(self._folder.name, "video"), 0
        self.path.touch()

    def __fspath__(self) -> str:
        self.reach(math.inf)
        return str(self.path)

    def __del__(self) -> None:
        self._folder.cleanup()
        self._remote.close()

    def open(self) -> BinaryIO:
        return io.BufferedReader(_Reader(self))

    def size(self) -> int:
        if self._size is None:
            self.reach(math.inf)
        return self._size or 0

    def reach(self, end: float) -> None:
        """Fetch the first `end` bytes, or all if there are fewer."""
        while self._fetched < end and self._fetched != self._size:
            try:
                piece = getattr(self._remote, "read1", self._remote.read)(_PIECE)
                if not piece and self._size is not None:
                    raise ConnectionError(0, "the connection ended early")
            except Exception as error:  # each file system has errors of its own
                raise ImageError(self._failure(error)) from None
            with self.path.open("ab") as file:
                self._fetched += file.write(piece)
            self._size = self._size if piece else self._fetched


class _Reader(io.FileIO):
    def __init__(self, download: Download) -> None:
        super().__init__(download.path)
        self._download = download

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        self._download.reach(self.tell() + 1)
        return super().readinto(buffer) or 0

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return super().seek(self._download.size() + offset) if whence == os.SEEK_END else super().seek(offset, whence)
