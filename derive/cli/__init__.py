"""The `derive` command. Each file here holds one subcommand, and imports the engine only when it runs."""

import atexit
import gc
import importlib
import io
import os
import sys
import traceback
from collections import Counter

import click

from derive.errors import DeriveError
from derive.progress import waiting

# With what each is doing, until the engine says more.
COMMANDS = {
    "regenerate": "Rebuilding",
    "list": "Reading",
    "solve": "Deriving",
    "check": "Checking",
    "generate": "Writing the module",
    "report": "Writing the report",
    "simulate": "Simulating",
    "fit": "Loading the fitter",
    "compare": "Loading the fitter",
    "census": "Converting",
    "convert": "Converting",
}
_WITH_LARGE_ARRAYS = {"simulate", "fit", "compare", "census"}
# The status 1 is a finding, such as a refuted claim, so no failure may have it. The last two are the shell's own.
REFUSED, CRASHED, INTERRUPTED, PIPE_CLOSED = 2, 3, 130, 141


class _Refusal(click.ClickException):
    exit_code = REFUSED


def _prepare_streams() -> None:
    """A pipe or a file gets UTF-8, like every file that we write. A terminal shows what it lacks as an escape."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=stream.encoding if stream.isatty() else "utf-8", errors="backslashreplace")


def _refuse_repeats(command: click.Command, parent: click.Context, arguments: list[str]) -> None:
    """Click would silently keep the last value of an option that takes one."""
    context = click.Context(command, parent, command.name, resilient_parsing=True)
    _, _, given = command.make_parser(context).parse_args(arguments.copy())
    for option, times in Counter(given).items():
        if times > 1 and isinstance(option, click.Option) and not (option.multiple or option.is_flag or option.count):
            raise click.UsageError(f"{max(option.opts, key=len)} takes one value, and is given {times} times", context)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*COMMANDS]  # here `list` is the subcommand's module, once that is imported

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return importlib.import_module(f"derive.cli.{cmd_name}").command if cmd_name in COMMANDS else None

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, arguments = super().resolve_command(ctx, args)
        if command and not ctx.resilient_parsing:
            _refuse_repeats(command, ctx, arguments)
        return name, command, arguments

    def invoke(self, ctx: click.Context) -> object:
        _prepare_streams()
        try:
            return super().invoke(ctx)
        except (click.UsageError, click.exceptions.Exit):
            raise
        except (DeriveError, click.ClickException) as error:
            raise _Refusal(str(error)) from error
        except BrokenPipeError:
            # Python flushes the stream once more on its way out.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            ctx.exit(PIPE_CLOSED)
        except OSError as error:
            raise _Refusal(f"{error.filename}: {error.strerror}" if error.filename else str(error)) from error
        except (KeyboardInterrupt, click.Abort):
            click.echo("\nInterrupted.", err=True)
            ctx.exit(INTERRUPTED)
        except Exception:
            click.echo(f"{traceback.format_exc()}Error: derive failed unexpectedly; the cause is above.", err=True)
            ctx.exit(CRASHED)


@click.group("derive", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="cme-derive")
@click.pass_context
def main(context: click.Context) -> None:
    """Derive, audit, compile and fit the exact laws of stochastic gene expression."""
    context.with_resource(waiting(COMMANDS[str(context.invoked_subcommand)]))


def run() -> None:
    """`main` in a process of its own, where the garbage collector would take up to half the time."""
    atexit.register(gc.freeze)  # so that Python does not search all of SymPy and Numba for cycles on its way out
    if _WITH_LARGE_ARRAYS.isdisjoint(sys.argv[1:2]):
        gc.set_threshold(50_000)
    main()
