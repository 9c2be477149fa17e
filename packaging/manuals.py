"""Writes nnmux.1 and nnmuxd.8 from the programs' own --help: manuals.py BIN_FOLDER OUT_FOLDER"""

import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

# Where CLI11 starts a description. It puts that on the next line if the term reaches this far.
COLUMN = 30

Sections = dict[str, dict[str, str]]

EXIT_STATUS = {
    "0": "Success.",
    "1": "A failure, with its cause on standard error.",
    "2": "Wrong usage.",
}
COMMAND_SECTIONS: Sections = {
    "ENVIRONMENT": {
        "NNMUX_ADDRESS": "The daemon's socket, by default /run/nnmux/nnmux.sock, or HOST:PORT.",
        "NNMUX_TOKEN_FILE": "A remote daemon's token; remote.md has the variables for TLS.",
        "NNMUX_ADMIN_ADDRESS": "Its administration socket, by default worked out from the other.",
    },
    "EXIT STATUS": EXIT_STATUS,
    "SEE ALSO": {"nnmuxd(8)": "The daemon.", "/usr/share/doc/nnmux/command.md": "The full manual."},
}
DAEMON_SECTIONS: Sections = {
    "SIGNALS": {
        "SIGHUP": "Reloads the configuration, as does: systemctl reload nnmux",
        "SIGTERM, SIGINT": "Gives work in progress 5 s to finish, and exits.",
    },
    "FILES": {
        "/etc/nnmux/nnmux.toml": "The configuration of nnmux.service.",
        "/run/nnmux/nnmux.sock": "The clients' socket, for the group nnmux (nnmux.socket).",
        "/run/nnmux-admin/admin.sock": "The administration socket, for root (nnmux-admin.socket).",
        "/var/lib/nnmux/models": "The models that the service serves by name.",
        "/var/lib/nnmux/ops": "Its plugins of custom operators.",
    },
    "EXIT STATUS": EXIT_STATUS,
    "SEE ALSO": {
        "nnmux(1)": "The command. To check an installation: nnmux doctor",
        "/usr/share/doc/nnmux/": "The full manual: install.md, daemon.md and configuration.md.",
    },
}


def escape(text: str) -> str:
    return "\\&" + text.replace("\\", "\\e").replace("-", "\\-")


def table(entries: dict[str, str]) -> Iterator[str]:
    for term, meaning in entries.items():
        yield f".TP\n\\fB{escape(term)}\\fR\n{escape(meaning)}"


def parse_entries(block: str) -> dict[str, str]:
    entries = {}
    for entry in re.findall(r"^  \S.*(?:\n   .*)*", block, re.MULTILINE):
        first_line, _, rest = entry.partition("\n")
        split = len(first_line) if rest else COLUMN
        term = entry[:split].strip().replace(",-", ", -")
        entries[term] = " ".join(entry[split:].split())
    return entries


def describe(command: list[str]) -> Iterator[str]:
    """The command's usage and options, and then those of each command below it."""
    text = subprocess.check_output([*command, "--help"], text=True)
    summary, _, rest = text.partition("Usage: ")
    usage, *blocks = rest.split("\n\n")
    yield f"\\fB{escape(usage)}\\fR\n.PP\n{escape(' '.join(summary.split()))}"
    below: list[str] = []
    for block in blocks:
        entries = parse_entries(block)
        yield from table(entries)
        if block.strip().startswith("Subcommands:"):
            below += entries
    for name in below:
        yield f".SS {escape(' '.join([Path(command[0]).name, *command[1:], name]))}"
        yield from describe([*command, name])


def write_page(program: Path, page: Path, purpose: str, sections: Sections) -> None:
    version = subprocess.check_output([program, "--version"], text=True).strip()
    lines = [f'.TH {program.name.upper()} {page.suffix[1:]} "" "{version}"', ".ad l\n.nh"]
    lines += [f".SH NAME\n{program.name} \\- {purpose}", ".SH SYNOPSIS", *describe([str(program)])]
    for title, entries in sections.items():
        lines += [f".SH {title}", *table(entries)]
    page.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    programs, out = map(Path, sys.argv[1:])
    write_page(programs / "nnmux", out / "nnmux.1", "run, time and manage models", COMMAND_SECTIONS)
    write_page(programs / "nnmuxd", out / "nnmuxd.8", "the inference daemon", DAEMON_SECTIONS)
