"""The command line. Each public module here defines one `command`, imported only when it is called."""

import os
from importlib import import_module
from typing import NoReturn

import click

from lab import logs
from lab.errors import OverseerError, describe
from overseer.cli._help import MORE, grouped
from overseer.cli._hosts import reach_hosts
from overseer.cli._output import fail, print_json


def _be_verbose(ctx: click.Context, parameter: click.Parameter, verbose: bool) -> None:
    if verbose:
        logs.log_to_stderr()


def _show_all(ctx: click.Context, parameter: click.Parameter, wanted: bool) -> None:
    if wanted and not ctx.resilient_parsing:
        ctx.meta["help_all"] = True
        click.echo(ctx.get_help())
        ctx.exit()


def _verbose_option(hidden: bool) -> click.Option:
    text = "Log each step on standard error. Every command takes it."
    return click.Option(["--verbose"], is_flag=True, expose_value=False, callback=_be_verbose, hidden=hidden, help=text)


def _accept_verbose(command: click.Command) -> None:
    """Let `--verbose` also follow the name of this command, or of any command under it."""
    if not any("--verbose" in parameter.opts for parameter in command.params):
        command.params.append(_verbose_option(hidden=True))
    if isinstance(command, click.Group):
        for subcommand in command.commands.values():
            _accept_verbose(subcommand)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        files = os.listdir(os.path.dirname(__file__))
        return sorted(name[:-3].replace("_", "-") for name in files if name.endswith(".py") and name[0] != "_")

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = import_module(f"{__name__}.{cmd_name.replace('-', '_')}").command
        _accept_verbose(command)
        reach_hosts(command)
        return command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta["argv"] = tuple(args)  # For a command that is carried to a host.
        return super().parse_args(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        groups = grouped(self.list_commands(ctx), everything := ctx.meta.get("help_all", False))
        width = max(len(name) for names in groups.values() for name in names)
        for heading, names in groups.items():
            commands = {name: command for name in names if (command := self.get_command(ctx, name))}
            with formatter.section(heading):
                formatter.write_dl(
                    [(name.ljust(width), each.get_short_help_str(200)) for name, each in commands.items()]
                )
        if not everything:
            formatter.write_paragraph()
            formatter.write_text(MORE)

    def invoke(self, ctx: click.Context) -> object:
        """Run the command. This is the one place where its failures are reported."""
        words = " ".join(ctx.args).lower().replace("=", " ")
        ctx.meta["json"] = "--format json" in words  # Wrong usage can come before the option is parsed.
        try:
            return super().invoke(ctx)
        except click.UsageError as error:
            if not ctx.meta["json"]:
                raise
            fail(error.format_message(), ctx, code=2)
        except (BrokenPipeError, EOFError, click.ClickException, click.Abort, click.exceptions.Exit):
            raise  # click reports these itself.
        except (OverseerError, OSError) as error:
            fail(describe(error), ctx)
        except KeyboardInterrupt:
            fail("Interrupted. Running the command again is safe.", ctx, code=130)
        except Exception as error:
            _fail_unexpectedly(error, ctx)


def _fail_unexpectedly(error: Exception, ctx: click.Context) -> NoReturn:
    cause = error
    if isinstance(error, ExceptionGroup):  # A task group wraps what its tasks raise, expected or not.
        cause = error.split((OverseerError, OSError))[1] or error
        while isinstance(cause, ExceptionGroup):
            cause = cause.exceptions[0]
    if isinstance(cause, OverseerError | OSError):
        fail(describe(cause), ctx)

    message, path = logs.report_bug(error, f"`overseer {ctx.invoked_subcommand or ''}".rstrip() + "`")
    if ctx.meta["json"] and not ctx.meta.get("printed_json"):  # A second document would spoil the first.
        print_json({"status": "blocked", "message": message, "traceback": path})
    else:
        click.echo(f"error: {message}", err=True)
    ctx.exit(1)


@click.group(
    cls=_Commands,
    params=[_verbose_option(hidden=False)],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
@click.version_option(package_name="lab-overseer", message="%(prog)s %(version)s")
@click.option(
    "--help-all", is_flag=True, is_eager=True, expose_value=False, callback=_show_all, help="List every command."
)
@click.pass_context
def cli(ctx: click.Context) -> None:
    """Give coding agents a goal in the evening, and approve what they made in the morning."""
    if "OVERSEER_BROKERED" in os.environ:  # Before the command's own arguments are read.
        from overseer.permissions import require_brokered

        require_brokered(str(ctx.invoked_subcommand))
