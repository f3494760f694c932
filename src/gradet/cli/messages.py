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


def summarise(results: str, files: int, failed: int) -> None:
    """A batch's totals, unless it is piped and went well."""
    if files > 1 and (failed or sys.stderr.isatty()):
        say(f"{results} in {count(files, 'file')}" + f"; {failed:,} failed" * bool(failed))
