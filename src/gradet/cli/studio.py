"""`gradet studio`."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter
from cyclopts.validators import Number

from gradet.cli.messages import say
from gradet.errors import GradetError, needs_extra


def studio(
    folder: Path,
    /,
    *,
    port: Annotated[int | None, Parameter(validator=Number(gte=0, lte=65535))] = None,
    no_browser: bool = False,
) -> None:
    """Label pictures in the browser while gradet learns from them, or check and mend what `blur` covers.

    It prints its address, which only this machine can reach. Your work is saved as you go, in FOLDER/gradet-studio.

    ```
    gradet studio photos
    gradet studio photos --port 9000 --no-browser
    ```

    Parameters
    ----------
    folder
        The pictures, at any depth. They are never changed.
    port
        The port to listen on. Default: 8377, or any free one if that is taken.
    no_browser
        Only print the address.
    """
    if not all(map(find_spec, ("starlette", "uvicorn"))):
        raise GradetError(needs_extra("the studio", "studio", "starlette uvicorn jinja2"))
    from gradet.studio.server import serve

    def announce(address: str) -> None:
        print(address, flush=True)
        say("the studio is open at that address; press Ctrl-C to close it")

    serve(folder, port, announce, browser=not no_browser)
