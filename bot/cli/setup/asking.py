"""Questions at a keyboard. Without one, each takes its default, and one that has none is an error."""

import os
import sys
from dataclasses import dataclass, field

import click

from config.errors import CoterieError


@dataclass
class Asking:
    is_interactive: bool = field(default_factory=lambda: sys.stdin.isatty())
    secrets: dict[str, str] = field(default_factory=dict)
    """For secrets.env."""

    def tell(self, text: str) -> None:
        click.echo(text, err=True)

    def text(self, question: str, flag: str, default: str | None = None) -> str:
        if self.is_interactive:
            return str(click.prompt(question, default=default, show_default=bool(default), err=True)).strip()
        if default is None:
            raise CoterieError(f"{question}: give it with {flag}.")
        return default

    def choose(self, question: str, options: list[str]) -> int:
        if not self.is_interactive or len(options) == 1:
            return 0
        self.tell("\n".join([question, *(f"  {number}. {text}" for number, text in enumerate(options, 1))]))
        return int(click.prompt("Number", default=1, type=click.IntRange(1, len(options)), err=True)) - 1

    def agree(self, question: str) -> bool:
        return self.is_interactive and click.confirm(question, err=True)

    def secret(self, question: str, variable: str, given: str | None, *, required: bool = True) -> str | None:
        """The name of the variable that holds it. A flag names one too: a secret in a command line would be seen."""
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
        os.environ[variable] = self.secrets[variable] = value
