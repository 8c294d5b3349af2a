"""What surrounds every command: finding it, showing its notes, and turning how it ends into an exit status."""

import gc
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import click

from warpcli.cli.sections import COMMON_FLAGS
from warpcli.cli.signals import SIGNALLED, unwinding_on_signals
from warpcli.errors import WarpError
from warpcli.notes import showing_notes_by
from warpcli.remedies import Flags, wording_as
from warpcli.system import is_closed_pipe, print_in_utf8

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

DEFAULT = "apply"
BAD_INPUT = 2
INTERRUPTED, PIPE_CLOSED = SIGNALLED + 2, SIGNALLED + 13


class Program(click.Group):
    """A group whose commands are imported on demand, and in which `warp INPUT` means `warp apply INPUT`."""

    def __init__(self, *args: Any, table: dict[str, str], **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.table = table

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.table)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return self._load(cmd_name) if cmd_name in self.table else None

    def _load(self, name: str) -> click.Command:
        return import_module(f"warpcli.cli.{name}").command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if args and args[0] not in (*self.table, *ctx.help_option_names, "--version"):
            if not ctx.resilient_parsing:
                self._refuse_mistyped_command(args[0])
            args = [DEFAULT, *args]
        ctx.meta["words"] = args[:2]
        return super().parse_args(ctx, args)

    def _refuse_mistyped_command(self, word: str) -> None:
        if word.isalpha() and not os.path.lexists(word):
            from difflib import get_close_matches

            close = get_close_matches(word.lower(), self.table, n=1)
            advice = f"Did you mean `warp {close[0]}`?" if close else f"The commands are: {', '.join(self.table)}."
            raise WarpError(f"{word}: there is no such command or file. {advice}")

    def format_usage(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        formatter.write_usage(ctx.command_path, "INPUT -t FILE [-t FILE ...] [-o OUTPUT] [OPTIONS]")
        formatter.write_usage(ctx.command_path, "COMMAND [ARGS]...", prefix="   or: ")

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section(f"Common flags (see {ctx.command_path} help flags for all)"):
            formatter.write_dl(COMMON_FLAGS)
        with formatter.section(f"Commands (see {ctx.command_path} COMMAND --help)"):
            formatter.write_dl(list(self.table.items()))

    def shell_complete(self, ctx: click.Context, incomplete: str) -> "list[CompletionItem]":
        from click.shell_completion import CompletionItem

        if incomplete.startswith("-"):
            default = self._load(DEFAULT)
            return default.shell_complete(click.Context(default), incomplete)
        commands = [CompletionItem(name, help=line) for name, line in self.table.items() if name.startswith(incomplete)]
        if not commands:
            return [CompletionItem(incomplete, type="file")]
        # Shells offer either their own file names or our words, never both.
        return commands + [CompletionItem(path.name) for path in sorted(Path().glob(f"{incomplete or '[!.]'}*"))]

    def invoke(self, ctx: click.Context) -> Any:
        if "numpy" not in sys.modules:  # our matrices are 4x4, and BLAS threads only slow NumPy's import
            os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        flags = _flags_of(self, ctx, ctx.meta["words"])
        try:
            with wording_as(flags), showing_notes_by(_print_note), unwinding_on_signals():
                super().invoke(ctx)
        except WarpError as error:
            raise WarpError(_worded(error, flags)) from error
        except OSError as error:
            if not is_closed_pipe(error):
                raise
            _discard_stdout()
            ctx.exit(PIPE_CLOSED)

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        """The entry point of a process that is this command and nothing else."""
        print_in_utf8()
        try:
            self.main(*args, windows_expand_args=False, **kwargs)  # a pattern is ours to expand, and %04d no variable
        except SystemExit as end:
            gc.freeze()  # or Python searches every module for cycles as it exits
            if end.code != INTERRUPTED:
                raise
        # A shell stops its loop only if the command dies of the signal, as Python does after this exception.
        sys.excepthook = lambda *_: None
        raise KeyboardInterrupt

    def main(self, *args: Any, **kwargs: Any) -> NoReturn:
        try:
            sys.exit(super().main(*args, **{**kwargs, "standalone_mode": False}) or 0)
        except click.exceptions.NoArgsIsHelpError as error:
            error.show()
            sys.exit(BAD_INPUT)
        except click.UsageError as error:
            _fail(f"{error.format_message()}\nSee `{error.ctx.command_path if error.ctx else self.name} --help`.")
        except (WarpError, click.ClickException) as error:
            _fail(str(error))
        except OSError as error:  # such as a full disk behind stdout
            if is_closed_pipe(error):  # under --help, where click knows only POSIX's error for it
                _discard_stdout()
                sys.exit(1)
            _flush_or_discard_stdout()
            _fail(f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror or error}.")
        except MemoryError:
            _fail("There is not enough memory for this job.")
        except (click.Abort, KeyboardInterrupt):
            sys.exit(INTERRUPTED)


def _flags_of(command: click.Command, ctx: click.Context, words: Sequence[str]) -> Flags:
    """Return the flags of the command that `words` name, by the keywords that they have in Python."""
    if isinstance(command, click.Group) and words and (inner := command.get_command(ctx, words[0])):
        return _flags_of(inner, ctx, words[1:])
    options = [param for param in command.params if isinstance(param, click.Option)]
    flags = {flag.removeprefix("--").replace("-", "_"): flag for option in options for flag in option.opts}
    return {str(option.name): option.opts[0] for option in options} | flags


def _worded(error: WarpError, flags: Flags) -> str:
    with wording_as(flags):
        return str(error)


def _flush_or_discard_stdout() -> None:
    try:
        print(end="", flush=True)
    except OSError:
        _discard_stdout()


def _discard_stdout() -> None:
    """Send what is left for a closed pipe or a full disk nowhere, or Python complains as it exits."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _fail(message: str) -> NoReturn:
    click.echo(f"Error: {message}", err=True)
    sys.exit(BAD_INPUT)


def _print_note(message: str) -> None:
    with suppress(OSError):  # a closed stderr is no reason to lose the result
        click.echo(f"Note: {message}", err=True)
