"""Installing packages: with uv, which is several times as quick, wherever it can do as pip is set to, or with pip."""

import ast
import os
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from bot.cli.install.places import cache_folder, environment_folder, program
from bot.cli.install.programs import Failed, Programs

INSTALL_FAILED = "The install failed; the reason is above. Run this again to go on."

_UV = "uv>=0.9,<1"
_AS_VARIABLES = {
    "index-url": ["UV_INDEX_URL"],
    "extra-index-url": ["UV_EXTRA_INDEX_URL"],
    "trusted-host": ["UV_INSECURE_HOST"],
    "constraint": ["UV_CONSTRAINT"],
    "cert": ["SSL_CERT_FILE"],
    "client-cert": ["SSL_CLIENT_CERT"],
    "proxy": ["HTTP_PROXY", "HTTPS_PROXY"],
    "timeout": ["UV_HTTP_TIMEOUT"],
    "default-timeout": ["UV_HTTP_TIMEOUT"],
    "retries": ["UV_HTTP_RETRIES"],
}
_HARMLESS = {
    "break-system-packages", "cache-dir", "disable-pip-version-check", "find-links", "no-cache-dir", "no-color",
    "no-input", "no-python-version-warning", "no-warn-script-location", "progress-bar", "quiet", "require-virtualenv",
    "root-user-action", "verbose",
}  # fmt: skip
_BYTES = {"KiB": 2**10, "MiB": 2**20, "GiB": 2**30}


def make_environment(programs: Programs, environment: Path) -> None:
    """Make a Python environment with pip in it, unless it has been made."""
    if not (made := environment / "made").exists():
        failure = "Python could not make an environment (Debian, Ubuntu: apt install python3-venv)."
        # An interrupted one may have half of pip. One that an earlier version completed has the other stamp.
        if not (environment / "installed").exists():
            programs.run([sys.executable, "-m", "venv", "--clear", str(environment)], failure)
        made.touch()


def pip_settings(listing: str) -> dict[str, str]:
    """Return the settings that hold for an install, given the output of `pip config list`."""
    found = re.findall(r"(?m)^(global|install|:env:)\.([\w-]+)=(['\"].*)$", listing)
    ranked = sorted(found, key=lambda entry: ["global", "install", ":env:"].index(entry[0]))
    return {name: text for _, name, value in ranked if (text := ast.literal_eval(value).strip())}


def uv_variables(settings: Mapping[str, str]) -> dict[str, str] | None:
    """Return the variables that make uv do as pip's settings say, or None if it cannot be told one of them."""
    if settings.keys() - _AS_VARIABLES.keys() - _HARMLESS - {"config-file"}:
        return None
    # In variables, since an address may hold a password and arguments are public.
    told = {key: " ".join(value.split()) for name, value in settings.items() for key in _AS_VARIABLES.get(name, ())}
    # pip passes over a folder that is not there, and uv does not.
    if links := [link for link in settings.get("find-links", "").split() if "://" in link or os.path.exists(link)]:
        told["UV_FIND_LINKS"] = ",".join(links)
    return {
        "UV_INDEX_STRATEGY": "unsafe-best-match",  # pip's rule: the best version of all the indexes
        "UV_SYSTEM_CERTS": "1",
        "UV_NATIVE_TLS": "1",  # its earlier name
        # On the environments' own disk, so that their files can be links to it.
        "UV_CACHE_DIR": os.environ.get("UV_CACHE_DIR") or str(cache_folder() / "uv"),
        **told,
    }


def follow_uv(report: Callable[[int, int], None]) -> Callable[[str], None]:
    """Return a reader of uv's lines that reports the bytes that have arrived and those that are known of.

    uv names only a download's start and end. Downloads share the line evenly, so one that ends shows how far each of
    the others has come meanwhile.
    """
    spans: dict[str, tuple[int, int]] = {}  # where each begins and ends, in the bytes that any one has had
    level = 0

    def follow(line: str) -> None:
        nonlocal level
        if begun := re.fullmatch(r"Downloading (\S+) \(([\d.]+)([KMG]iB)\)", line):
            spans[begun[1]] = level, level + int(float(begun[2]) * _BYTES[begun[3]])
        elif (ended := re.fullmatch(r"Download(?:ed|ing) (\S+)", line)) and ended[1] in spans:
            level = max(level, spans[ended[1]][1])
        else:
            return
        arrived = sum(min(level, end) - start for start, end in spans.values())
        report(arrived, sum(end - start for start, end in spans.values()))

    return follow


@dataclass(frozen=True)
class Installer:
    """The environment that holds the set-up's own tools, with the settings that its pip has."""

    programs: Programs
    tools: Path
    settings: Mapping[str, str]

    @property
    def python(self) -> str:
        return program(self.tools, "python")

    def install(
        self, environment: Path, arguments: Sequence[str], report: Callable[[int, int], None] | None = None
    ) -> None:
        """Install into an environment, reporting the bytes that have arrived and those that are known of."""
        python, follow = program(environment, "python"), follow_uv(report) if report else None
        if (self.tools / "has-uv").exists() and (variables := uv_variables(self.settings)):
            with suppress(Failed):  # pip has the last word: it may have a login or a certificate that uv lacks
                uv = [program(self.tools, "uv"), "pip", "install", "--no-config", "--color=never", f"--python={python}"]
                self.programs.run([*uv, *arguments], INSTALL_FAILED, variables=variables, follow=follow)
                return
        self.programs.run([*pip(python, "install"), "-q", "--no-compile", *arguments], INSTALL_FAILED)


def pip(python: str, command: str) -> list[str]:
    """Return the start of a pip command for that Python."""
    return [python, "-m", "pip", command, "--disable-pip-version-check", "--no-input"]


def make_installer(programs: Programs) -> Installer:
    """Return the installer, after getting uv if it is of use here."""
    make_environment(programs, tools := environment_folder("tools"))
    python, listing = program(tools, "python"), list[str]()
    programs.run([*pip(python, "config"), "list"], INSTALL_FAILED, variables={"PIP_QUIET": "0"}, follow=listing.append)
    settings = pip_settings("\n".join(listing))
    if uv_variables(settings) and not (tools / "has-uv").exists():
        with suppress(Failed):  # it is not built for every system
            programs.run([*pip(python, "install"), "-q", "--only-binary=:all:", _UV], INSTALL_FAILED)
            (tools / "has-uv").touch()
    return Installer(programs, tools, settings)
