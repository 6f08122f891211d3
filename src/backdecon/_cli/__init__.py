"""The ``backdecon`` command, on the public functions."""

import re
import warnings
from collections.abc import Sequence

import click

from .commands import backdecon

INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status. A warning or an error is one line."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the libraries' notices are for programmers
        warnings.filterwarnings("default", category=UserWarning, module="backdecon")
        warnings.showwarning = lambda message, *_, **__: _say("Warning", message)
        try:
            return backdecon.main(arguments, "backdecon", standalone_mode=False) or 0
        except click.exceptions.NoArgsIsHelpError as error:
            error.show()
            return error.exit_code
        except click.ClickException as error:
            _say("Error", error.format_message())
            return error.exit_code
        except click.Abort:
            _say("Error", "Interrupted.")
            return INTERRUPTED
        except (ValueError, TypeError, KeyError, OSError, ImportError, MemoryError) as error:
            _say("Error", error.args[0] if isinstance(error, KeyError) else str(error) or type(error).__name__)
            return 1


def _say(kind: str, message: object) -> None:
    """Print a message with the Python arguments that it names spelled as options."""
    commands = backdecon.commands.values()
    options = {
        own.name: own.opts[-1] for command in commands for own in command.params if isinstance(own, click.Option)
    }
    options["reference"] = "--control"

    def as_option(match: re.Match[str]) -> str:
        name = match[1] or match[2]
        return match[0] if name not in options else options[name] + " " * bool(match[2])

    text = re.sub(r"`(\w+)(?:=(?:True)?)?`|\b(\w+)=", as_option, " ".join(str(message).split()))
    click.echo(f"{kind}: {text}", err=True)
