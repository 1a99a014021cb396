"""The command line: finding the subcommands, and turning errors into messages and exit statuses."""

import importlib
import logging
import pkgutil
import signal
import sys

import typer

from .. import __version__
from ..traces.errors import TickworkError
from . import commands, output

app = typer.Typer(
    help="Run colonies of agents, record them, and replay them bit for bit.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"tickwork {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: bool = typer.Option(
        False, "--version", callback=_print_version, is_eager=True, help="Print the version."
    ),
) -> None:
    # From here on, whatever a model prints must not mix with the result.
    output.claim_stdout()


def main() -> None:
    for module in pkgutil.iter_modules(commands.__path__):
        importlib.import_module(f"{commands.__name__}.{module.name}")
    logging.basicConfig(format="%(message)s", handlers=[output.LogHandler()])
    logging.getLogger("tickwork").setLevel(logging.INFO)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.exit(_dispatch(sys.argv[1:]))


def _dispatch(args: list[str]) -> int:
    as_json = "--json" in args
    try:
        status = app(args, prog_name="tickwork", standalone_mode=False)
    except TickworkError as error:
        output.fail(str(error), error.details(), as_json)
        return error.exit_status
    except typer.TyperException as error:
        command = getattr(getattr(error, "ctx", None), "command_path", "tickwork")
        if message := error.format_message().rstrip("."):  # with no arguments, help was printed
            output.fail(f"{message} (see {command} --help)", {}, as_json)
        return 2
    except SystemExit as error:  # or a run that was cut short would pass for a success
        if isinstance(error.__context__, BrokenPipeError):
            raise
        message = f"the model called exit({error.code!r}); a system ends a run with ctx.end(reason)"
        output.fail(message, {}, as_json)
        return 1
    except MemoryError:
        output.fail("out of memory", {}, as_json)
        return 1
    except Exception as error:
        output.fail(f"{type(error).__name__}: {error}", {}, as_json)
        raise
    if status == 130:  # what typer makes of a Ctrl-C that no run was there to catch
        output.fail("interrupted", {}, as_json)
        return 1
    return status or 0
