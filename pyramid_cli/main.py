"""The `pyramid` command. Each subcommand is a file in `commands`, loaded only when it runs."""

import gc
import importlib
import io
import os
import pkgutil
import sys
import threading
import time
from typing import Any

import click

from pyramid_cli import commands
from pyramid_env.support.errors import PyramidError
from pyramid_env.support.parallel import WORKER_THREAD_PREFIX
from pyramid_env.support.signals import get_exit_status, interrupt_on_termination

SUBCOMMANDS = [module.name for module in pkgutil.iter_modules(commands.__path__)]
_SIZE_FLAGS = ("--games", "--seeds", "--jobs", "--batch-size", "--effort", "--envs", "--width")


class InputError(click.ClickException):
    exit_code = 2


class Subcommands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return SUBCOMMANDS

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in SUBCOMMANDS:
            return None
        module = importlib.import_module(f"pyramid_cli.commands.{cmd_name}")
        gc.freeze()  # else the collection at exit traverses Numba: a sixth of a short run
        return getattr(module, cmd_name)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with interrupt_on_termination():
                return super().invoke(ctx)
        except PyramidError as error:
            raise InputError(str(error)) from error
        except BrokenPipeError:
            raise  # click exits without a message
        except OSError as error:
            message = str(error)
            if _drop_unwritable_output():
                message = f"cannot write standard output: {error.strerror}"
            raise click.ClickException(message) from error
        except MemoryError as error:
            command = self.get_command(ctx, ctx.invoked_subcommand or "") or self
            flags = [
                flag for option in command.params for flag in option.opts if flag in _SIZE_FLAGS
            ]
            advice = f": lower one of {', '.join(flags)}" if flags else ""
            raise click.ClickException(f"out of memory{advice}") from error
        except KeyboardInterrupt as interrupt:
            status = get_exit_status(interrupt)
            click.echo("\nInterrupted.", err=True)
            _exit_if_workers_running(status)
            ctx.exit(status)


def _drop_unwritable_output() -> bool:
    """Return whether standard output is unwritable. If so, discard it to avoid an error at exit."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return True
    return False


def _exit_if_workers_running(status: int) -> None:
    """Python joins its threads at exit, and a thread that is compiling can't be cancelled."""
    deadline = time.monotonic() + 0.5
    for thread in threading.enumerate():
        if thread.name.startswith(WORKER_THREAD_PREFIX):
            thread.join(deadline - time.monotonic())
            if thread.is_alive():
                _drop_unwritable_output()
                os._exit(status)


@click.group(cls=Subcommands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="pyramid-env")
def main() -> None:
    """Pyramid Solitaire: solve deals, train agents, and judge them against what was possible."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # other encodings have no suit symbols
