"""The package's messages, reworded for someone who is not in Python."""

import logging
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import click

from .commands import backdecon

REWORDED = {
    r"(?<=\.) Added (bulk|mdata)\..*|^Wrote .*\.backdecon-.*": "",
    r"`bd\.get\.(flagged|tree|reliability)`": "the report",
    r"( to|(?<=give)) `bd\.(tl\.deconvolve|pp\.combine)`": "",
    r"\breference=": "control=",
}
OPTIONS = {
    own.name: own.opts[-1]
    for command in backdecon.commands.values()
    for own in command.params
    if isinstance(own, click.Option)
}


def say(prefix: str, message: object) -> None:
    """Print a message on one line, with the Python arguments that it names spelled as options."""

    def as_option(match: re.Match[str]) -> str:
        name = match[1] or match[2]
        return OPTIONS[name] + " " * bool(match[2]) if name in OPTIONS else match[0]

    text = " ".join(str(message).split())
    for pattern, words in REWORDED.items():
        text = re.sub(pattern, words, text)
    if text:
        click.echo(prefix + re.sub(r"`(\w+)(?:=(?:True)?)?`|\b(\w+)=", as_option, text), err=True)


class _Saying(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say("Warning: " * (record.levelno >= logging.WARNING), record.getMessage())


@contextmanager
def on_one_line() -> Iterator[None]:
    """Pass our warnings and log through `say`. Other libraries' warnings are for programmers."""
    handler, root = _Saying(), logging.getLogger()
    root.addHandler(handler)
    try:
        with warnings.catch_warnings(action="ignore"):
            warnings.filterwarnings("default", category=UserWarning, module="backdecon")
            warnings.showwarning = lambda message, *_, **__: say("Warning: ", message)
            yield
    finally:
        root.removeHandler(handler)
