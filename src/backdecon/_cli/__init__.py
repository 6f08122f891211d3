"""The ``backdecon`` command, on the public functions."""

import signal
from collections.abc import Sequence

import click

from .commands import backdecon
from .messages import on_one_line, say

INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status."""
    # A scheduler's signal then clears the drafts away, as Ctrl-C does.
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with on_one_line():
            return backdecon.main(arguments, "backdecon", standalone_mode=False) or 0
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return error.exit_code
    except click.ClickException as error:
        say("Error: ", error.format_message())
        return error.exit_code
    except click.Abort:
        say("Error: ", "Interrupted.")
        return INTERRUPTED
    except (ValueError, TypeError, KeyError, OSError, ImportError, MemoryError) as error:
        say("Error: ", error.args[0] if isinstance(error, KeyError) else str(error) or type(error).__name__)
        return 1
    finally:
        signal.signal(signal.SIGTERM, before)
