"""What a user may settle about a training."""

from numbers import Real
from typing import Literal, NamedTuple, get_args

from gradet.errors import GradetError
from gradet.learn.budget import Effort

Sieve = Literal["boosted", "graded", "ratio"]


class Choices(NamedTuple):
    """The examples decide whatever is None."""

    effort: Effort = "best"
    mirror: bool | None = None
    rotation: float | None = None
    sieve: Sieve = "boosted"
    verify: bool = True


def checked_choices(
    method: Sieve | Literal["verified"],
    verify: bool | None,
    effort: Effort,
    mirror: bool | None,
    rotation: float | None,
) -> Choices:
    """From the arguments of `train`."""
    if method not in (*get_args(Sieve), "verified"):
        raise GradetError(f"method must be one of {', '.join(get_args(Sieve))}, not {method!r}")
    if effort not in get_args(Effort):
        raise GradetError(f'effort must be "best" or "fast", not {effort!r}')
    for name, value in (("verify", verify), ("mirror", mirror)):
        if value not in (None, True, False):
            raise GradetError(f"{name} must be True, False or None, not {value!r}")
    if rotation is not None and not (isinstance(rotation, Real) and 0 <= rotation <= 180):
        raise GradetError(f"rotation must be a number of degrees from 0 to 180, not {rotation!r}")
    mirror = None if mirror is None else bool(mirror)  # as numbers, 0 and 1 would index arrays
    if method == "graded" or method == "ratio":
        if rotation:
            raise GradetError(f"the {method} sieve learns objects as they stand; give rotation when you detect instead")
        return Choices(effort, mirror, 0, method, bool(verify))
    if method == "verified" and verify is False:
        raise GradetError('the method "verified" always has nets; for its sieve alone, choose "boosted"')
    return Choices(effort, mirror, rotation, "boosted", verify is None or bool(verify))
