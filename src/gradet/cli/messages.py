"""What the commands tell the user."""

import sys


def say(message: str, error: BaseException | None = None) -> None:
    """One line on stderr, with the error's notes. Control characters in a file's name never reach the terminal."""
    message = "; ".join([message, *getattr(error, "__notes__", ())])
    text = "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in message)
    print(f"gradet: {text}", file=sys.stderr, flush=True)


def count(number: int, noun: str) -> str:
    """A number with its noun."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
