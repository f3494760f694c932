"""The errors that bad input raises. Each message names the file, the cause and the remedy."""


class GradetError(ValueError):
    """Input that gradet cannot use."""


class ImageError(GradetError):
    """A picture that cannot be read."""


class LabelError(GradetError):
    """Labels that cannot be read, or that hold nothing to learn from."""


class ModelError(GradetError):
    """A model that is damaged, foreign or inconsistent."""


def needs_extra(what: str, extra: str, packages: str) -> str:
    """The message for a feature whose optional libraries are not installed."""
    return f"{what} needs the extra gradet[{extra}]; add it with: pip install {packages}"
