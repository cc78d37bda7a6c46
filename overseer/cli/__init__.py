"""The command line. Each public module here defines one `command`, imported only when it is called."""

import os
from importlib import import_module

import click

from lab.errors import OverseerError, describe
from overseer.cli._output import fail


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        files = os.listdir(os.path.dirname(__file__))
        return sorted(name[:-3].replace("_", "-") for name in files if name.endswith(".py") and name[0] != "_")

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = import_module(f"{__name__}.{cmd_name.replace('-', '_')}").command
        return command

    def invoke(self, ctx: click.Context) -> object:
        """The one boundary at which failures are reported."""
        words = " ".join(ctx.args).lower().replace("=", " ")
        ctx.meta["json"] = "--format json" in words  # Wrong usage can come before the option is parsed.
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (OverseerError, OSError) as error:
            fail(describe(error), ctx)
        except click.UsageError as error:
            if not ctx.meta["json"]:
                raise
            fail(error.format_message(), ctx, code=2)
        except KeyboardInterrupt:
            fail("Interrupted. Running the command again is safe.", ctx, code=130)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="lab-overseer", message="%(prog)s %(version)s")
def cli() -> None:
    """Run one long-lived coding agent per repository, and wake it only on real change."""
