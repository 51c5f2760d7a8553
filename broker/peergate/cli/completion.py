"""`peergate completion`."""

import click
from click.shell_completion import get_completion_class

from peergate.cli.output import show
from peergate.cli.session import json_option


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@json_option
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print a shell's completion script.

    \b
    bash, in ~/.bashrc:    eval "$(peergate completion bash)"
    zsh, after compinit:   eval "$(peergate completion zsh)"
    fish, once:            peergate completion fish > ~/.config/fish/completions/peergate.fish
    """
    completer = get_completion_class(shell)
    assert completer
    script = completer(context.find_root().command, {}, "peergate", "_PEERGATE_COMPLETE").source()
    show({"shell": shell, "script": script}, script)
