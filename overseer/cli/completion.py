import click
from click.shell_completion import get_completion_class


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"], case_sensitive=False))
@click.pass_context
def command(ctx: click.Context, shell: str) -> None:
    """Print the script that completes commands, options and project ids.

    \b
    bash  in ~/.bashrc:                   eval "$(overseer completion bash)"
    zsh   in ~/.zshrc, after compinit:    eval "$(overseer completion zsh)"
    fish  in ~/.config/fish/config.fish:  overseer completion fish | source
    """
    completion = get_completion_class(shell)
    assert completion
    click.echo(completion(ctx.find_root().command, {}, "overseer", "_OVERSEER_COMPLETE").source())
