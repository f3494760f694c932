"""Inputs behind fsspec URLs. An address may hold a password or token, which only the request itself may see."""

import glob
import posixpath
import re
import threading
from collections.abc import Callable
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, unquote

from gradet.errors import GradetError, ImageError, needs_extra

if TYPE_CHECKING:
    from gradet.video.web import Download

_CHAIN = re.compile(r"::(?![^\[\]/]*\])")  # as in zip://a.png::photos.zip, but not within an IPv6 address
_WEB = re.compile(r"https?://", re.IGNORECASE)
_STREAM = re.compile(r"(rtsps?|rtmps?|rtp|tcp|udp)://|https?://[^?#]*\.m3u8([?#]|$)", re.IGNORECASE)
# A colon that no port follows starts a password, which may hold any character. Some cameras take one in the path.
_WEB_SECRETS = re.compile(
    r"(?<=://)([^/?#:\[]*:(?!\d+([/?]|$)).*|[^/?#]*)@|;\w+=[^/?#]*|(?<=[/&_])(pass(word|wd)?|pwd)=[^/]*|[?#].*",
    re.DOTALL | re.IGNORECASE,
)
# A password that starts with digits and a slash reads as a port and a path. The path of a file may well hold an @, so
# there a plain host must follow it.
_LIKE_A_PORT = r"(?<=://)(?![\d.]+:)[^/?#:@\[]*:\d+[/?][^=]*@"
_STREAM_LOGIN, _WEB_LOGIN = re.compile(_LIKE_A_PORT), re.compile(_LIKE_A_PORT + r"(?=((\d+\.){3}\d+|[\w.-]+:\d+)(/|$))")
_PATIENCE = 60  # seconds for which a download may stall
_OTHER_SECRETS = re.compile(r"(?<=://)[^/@:]*:[^/]*@|\?\w+=.*", re.DOTALL)  # here a bare ? is a wildcard
_UNFIT_IN_NAMES = re.compile(r'[\x00-\x1f<>"|?*/\\]')
_ARCHIVES = ("zip://", "tar://")
_archive_lock = threading.Lock()  # an archive's members share one open file


def is_url(source: str) -> bool:
    """Whether a source is for fsspec to open."""
    return "://" in source


def is_stream_url(source: str) -> bool:
    """Whether an address is that of a live stream, going by its name."""
    return bool(_STREAM.match(source))


def is_plain_web(source: str) -> bool:
    """Whether a source is one HTTP address, with no wildcard and in no chain."""
    return bool(_WEB.match(source)) and not _CHAIN.search(source) and not _is_pattern(without_secrets(source))


def without_secrets(url: str) -> str:
    """The address as names, records and messages show it: with no password, query or fragment."""
    if is_stream_url(url):
        return _WEB_SECRETS.sub("", (_WEB_LOGIN if _WEB.match(url) else _STREAM_LOGIN).sub("", url))
    return "::".join(
        _WEB_SECRETS.sub("", _WEB_LOGIN.sub("", link)) if _WEB.match(link) else _OTHER_SECRETS.sub("", link)
        for link in _CHAIN.split(url)
    )


def steps(url: str) -> list[str]:
    """An address as a path, outermost step first, in characters that any file system takes."""
    links, found = _CHAIN.split(without_secrets(url)), []
    for link in reversed(links[_innermost(links) :]):
        for step in link.replace("\\", "/").split("/"):
            found.append(_UNFIT_IN_NAMES.sub("_", (unquote(step) if _WEB.match(link) else step).replace(":", "")))
    return found


def fetch(url: str, listing: str) -> bytes:
    """The file at an address. The files of one `listing` share their archive, whose index is then read only once."""
    try:
        member, *archive = _CHAIN.split(url, 1)
        if archive and member.startswith(_ARCHIVES):
            protocol, _, path = member.partition("://")
            with _archive_lock:
                return _archive(f"{protocol}://::{archive[0]}", listing).cat_file(path)
        filesystem, path = _filesystem(url)
        return filesystem.cat_file(path)
    except GradetError:
        raise
    except Exception as error:  # each file system has errors of its own
        raise ImageError(_failure(url, "fetched", error)) from None


def download(url: str) -> Download:
    """The file at an address, to be fetched as it is read."""
    from gradet.video.web import Download, cause, request

    def failure(error: Exception) -> str:
        return f"{without_secrets(url)} cannot be fetched ({cause(error)}); check the address"

    explain = failure if is_plain_web(url) else partial(_failure, url, "fetched")
    try:
        if is_plain_web(url):
            response = request(url, _PATIENCE)
            return Download(response, response.length, explain)
        filesystem, path = _filesystem(url)
        file = filesystem.open(path)
        return Download(file, getattr(file, "size", None), explain)
    except GradetError:
        raise
    except Exception as error:
        raise ImageError(explain(error)) from None


def list_url(source: str, wanted: Callable[[str], bool]) -> tuple[list[str], str]:
    """The wanted files of a file's, folder's or glob's address, and the address of the folder that holds them all."""
    links = _CHAIN.split(source)
    at = _innermost(links)
    link, plain = links[at], without_secrets(links[at])

    def chained(link: str) -> str:
        return "::".join([*links[:at], link, *links[at + 1 :]])

    pattern, single = _is_pattern(plain), ([source], chained(_parent(plain)))
    if _WEB.match(link) and wanted(plain) and not pattern:  # unasked, since a signed address may work only once
        return single
    try:
        filesystem, path = _filesystem(source)
        if filesystem.isfile(path) and (wanted(plain) or not filesystem.isdir(path)):
            return single
        paths = filesystem.glob(path) if pattern else filesystem.find(path)
    except GradetError:
        raise
    except Exception as error:
        raise GradetError(_failure(source, "listed", error)) from None
    # Listings leave out the protocol and, for some, the host, so each path is put back behind what the user wrote.
    root = link
    while pattern and glob.has_magic(path):
        root, path = _parent(root), posixpath.dirname(path)
    names = (name[len(path) :].lstrip("/") for name in sorted(paths))
    files = (root + "/" * (not root.endswith("/")) + name for name in names if "/." not in f"/{name}")
    return [chained(file) for file in files if wanted(without_secrets(file))], chained(root)


def _is_pattern(link: str) -> bool:
    return glob.has_magic(link.partition("://")[2].rpartition("]:")[2])


def _innermost(links: list[str]) -> int:
    """Which link of a chain names the files. Those before it are caches, and those after it archives."""
    return next((index for index, link in enumerate(links) if is_url(link)), 0)


def _parent(link: str) -> str:
    protocol, _, path = link.partition("://")
    return f"{protocol}://{posixpath.dirname(path)}"


def _failure(url: str, verb: str, error: Exception) -> str:
    """A library's own message quotes the address, so it is passed on only where that holds no secret."""
    shown = without_secrets(url)
    if isinstance(error, FileNotFoundError):
        cause = "not found"
    elif isinstance(status := getattr(error, "status", None), int):
        cause = f"HTTP status {status}"
    else:
        cause = type(error).__name__ + f": {error}" * (shown == url)
    return f"{shown} cannot be {verb} ({cause}); check the address"


@lru_cache(maxsize=2)
def _archive(url: str, listing: str) -> Any:
    return _filesystem(url)[0]


def _filesystem(url: str) -> tuple[Any, str]:
    # A signature covers the address as it is spelt, and aiohttp would spell its escapes afresh.
    links, options = _CHAIN.split(url), {}
    for index, link in enumerate(links):
        if _WEB.match(link) and "?" in link:
            links[index] = quote(link, safe="%/:?#[]@!$&'()*+,;=")
            options[link.partition(":")[0]] = {"encoded": True}
    try:
        import fsspec
    except ImportError:
        raise GradetError(needs_extra(f"{without_secrets(url)}, a URL,", "cluster", '"fsspec[http]"')) from None
    try:
        return fsspec.core.url_to_fs("::".join(links), **options)
    except ImportError as error:  # which names the package to install
        raise GradetError(f"{without_secrets(url)} cannot be opened: {error}") from None
