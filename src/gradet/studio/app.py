"""The routes. Each call of the page is a function with JSON arguments, run in a thread."""

import hashlib
import html
import inspect
import io
import json
import mimetypes
import os
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from gradet.errors import GradetError
from gradet.studio.background import explained
from gradet.studio.blur import Blur
from gradet.studio.edits import parse_edit
from gradet.studio.folder import Folder
from gradet.studio.guard import Guard
from gradet.studio.teach import Teach

_SIDES = {"thumbnail": 160, "screen": 1500, "full": None}
_LARGEST = 8000  # pixels; browsers refuse images of much over twice that
_EXPLANATION_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; frame-ancestors 'self'; sandbox"


class Studio:
    """One folder, and the two tabs that work on it."""

    def __init__(self, path: Path) -> None:
        self.folder = Folder(path)
        self.teach, self.blur = Teach(self.folder), Blur(self.folder)
        self._applied: set[str] = set()
        self._applying, self._fresh = threading.Lock(), True

    def app(self, token: str) -> ASGIApp:
        """The web application."""
        teach, blur = self.teach, self.blur
        reads: dict[str, Callable[..., Any]]
        writes: dict[str, Callable[..., Any]]
        reads = {"folder": self._contents, "size": self._size, "teach/explain": self._explain}
        reads |= {"image": partial(_jpeg, self.folder.pixels), "blur/image": partial(_jpeg, blur.covered)}
        reads |= {"teach/class": teach.class_boxes}
        writes = {"change": self._change, "teach/model": teach.save_model, "teach/labels": teach.save_labels}
        writes |= {"blur/copies": blur.write_copies, "blur/settings": blur.choose}
        for name, tab in (("teach", teach), ("blur", blur)):
            reads |= {f"{name}/{call}": getattr(tab, call) for call in ("status", "overview", "sheet", "found")}
            writes[f"{name}/start"] = tab.start
        routes = [
            _route(name, call, way) for way, calls in (("GET", reads), ("POST", writes)) for name, call in calls.items()
        ]
        mimetypes.add_type("text/javascript", ".js")  # Windows' registry may say otherwise
        page = StaticFiles(directory=Path(__file__).parent / "page", html=True)
        return Guard(Starlette(routes=[Mount(f"/{token}", routes=[*routes, Mount("/", page)])]), token)

    def close(self) -> None:
        """End the background work."""
        self.teach.close()
        self.blur.close()

    def _contents(self) -> dict[str, Any]:
        with self._applying:
            if not self._fresh:
                before = self.folder.names
                self.folder.look()
                if self.folder.names != before:
                    self.teach.store.load()
            self._fresh = False
        return {
            "id": hashlib.sha256(os.fsencode(self.folder.path)).hexdigest()[:16],
            "path": str(self.folder.path),
            "name": self.folder.path.name,
            "pictures": self.folder.names,
            "skippedLinks": self.folder.skipped_links,
        }

    def _size(self, picture: str) -> tuple[int, int]:
        return self.folder.size(picture)

    def _explain(self, picture: str, box: dict, threshold: float) -> Response:
        try:
            page = self.teach.explain(picture, box, threshold)
        except Exception as error:
            page = f'<p style="font: 16px system-ui; margin: 2em">No explanation: {html.escape(explained(error))}.</p>'
        headers = {"content-security-policy": _EXPLANATION_POLICY}
        return Response(page.encode(errors="replace"), media_type="text/html", headers=headers)

    def _change(
        self, id: str, tab: str, edits: list[dict], add: list | None = None, remove: list | None = None
    ) -> None:
        """Any tab of the browser may send a change that waits, so one may come twice, and after later ones."""
        parsed = list(map(parse_edit, edits))
        with self._applying:
            if id in self._applied:
                return
            if tab == "blur":
                self.blur.apply(parsed)
            else:
                self.teach.apply(parsed, list(map(str, add or ())), list(map(str, remove or ())))
            self._applied.add(id)


def _route(name: str, call: Callable[..., Any], method: str) -> Route:
    """A GET has its arguments in `?with=`, and a POST in its body."""

    def answer(text: str | bytes) -> Response:
        try:
            arguments = inspect.signature(call).bind(**json.loads(text or "{}")).arguments
        except (ValueError, TypeError) as error:
            return _json({"error": f"the request is malformed: {error}"}, 400)
        try:
            result = call(**arguments)
        except Exception as error:
            return _json({"error": explained(error)}, 422 if isinstance(error, GradetError) else 500)
        return result if isinstance(result, Response) else _json(result)

    async def endpoint(request: Request) -> Response:
        text = await request.body() if method == "POST" else request.query_params.get("with", "")
        return await run_in_threadpool(answer, text)

    return Route(f"/api/{name}", endpoint, methods=[method])


def _jpeg(pixels: Callable[[str, int | None], np.ndarray], picture: str, detail: str) -> Response:
    """The picture as gradet sees it, for a browser, which may know neither its format nor its orientation."""
    if detail not in _SIDES:
        raise GradetError(f"the detail is one of {', '.join(_SIDES)}")
    image, file = Image.fromarray(pixels(picture, _SIDES[detail])), io.BytesIO()
    factor = max(image.size) // (_SIDES[detail] or _LARGEST)
    (image.reduce(factor) if factor > 1 else image).save(file, "JPEG", quality=92)
    return Response(file.getvalue(), media_type="image/jpeg")


def _json(value: object, status: int = 200) -> Response:
    """In ASCII, which can spell a file's name that is not valid text."""
    return Response(json.dumps(value), status, media_type="application/json")
