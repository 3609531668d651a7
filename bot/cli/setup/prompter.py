"""Questions at a keyboard. Without one, each takes its default, and one that has none is an error."""

import os
import sys
from dataclasses import dataclass, field

import click

from config.errors import CoterieError


@dataclass
class Prompter:
    """Asks the setup's questions, and collects the secrets that are given in answer."""

    is_interactive: bool = field(default_factory=lambda: sys.stdin.isatty())
    secrets: dict[str, str] = field(default_factory=dict)
    """For secrets.env."""

    def tell(self, text: str) -> None:
        """Print a line on standard error."""
        click.echo(text, err=True)

    def text(self, question: str, flag: str, default: str | None = None) -> str:
        """Return a typed answer or the default. If there is neither, the error names `flag`."""
        if self.is_interactive:
            return str(click.prompt(question, default=default, show_default=bool(default), err=True)).strip()
        if default is None:
            raise CoterieError(f"{question}: give it with {flag}.")
        return default

    def choose(self, question: str, options: list[str]) -> int:
        """Return the index of the chosen option, which by default is the first."""
        if not self.is_interactive or len(options) == 1:
            return 0
        self.tell("\n".join([question, *(f"  {number}. {text}" for number, text in enumerate(options, 1))]))
        return int(click.prompt("Number", default=1, type=click.IntRange(1, len(options)), err=True)) - 1

    def agree(self, question: str) -> bool:
        """Return the answer to a yes-or-no question, which by default is no."""
        return self.is_interactive and click.confirm(question, err=True)

    def secret(self, question: str, variable: str, given: str | None, *, required: bool = True) -> str | None:
        """Ask for a secret, and return its variable's name. A flag names one too, as arguments are public."""
        if given and not os.environ.get(given, "").strip():
            raise CoterieError(
                f"{question}: the flag takes the name of an environment variable, and that one is not set."
            )
        if not given and self.is_interactive:
            if value := click.prompt(
                question, None if required else "", hide_input=True, show_default=False, err=True
            ).strip():
                self.keep(variable, value)
                return variable
        elif not given and required:
            raise CoterieError(f"{question} is missing. `coterie init --help` names its flag.")
        return given

    def keep(self, variable: str, value: str) -> None:
        """Set a secret's variable now, and note it for secrets.env."""
        os.environ[variable] = self.secrets[variable] = value
