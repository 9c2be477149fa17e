import re
import subprocess
import tomllib
from pathlib import Path

import pytest

from tests.harness import packages
from tests.harness.daemon import run_program
from tests.harness.paths import BIN


def commands_and_options(*command: str) -> set[str]:
    """Every option of a command and of those below it, and those commands."""
    text = subprocess.check_output([BIN / command[0], *command[1:], "--help"], text=True)
    found = set(re.findall(r"--[a-z][a-z0-9-]+", text))
    for name in re.findall(r"^  (\w+)", text.partition("Subcommands:")[2], re.MULTILINE):
        found |= {" ".join([*command, name])} | commands_and_options(*command, name)
    return found


def test_dependencies_name_the_libraries() -> None:
    assert {"libc6", "libstdc++6", "libsystemd0", "libuv1"} <= set(packages.dependencies())


@pytest.mark.parametrize(("program", "page"), [("nnmux", "1/nnmux.1"), ("nnmuxd", "8/nnmuxd.8")])
def test_manual_has_every_option(root: Path, program: str, page: str) -> None:
    command = ["man", "--warnings", "--encoding=ascii", "-l", f"{root}/usr/share/man/man{page}.gz"]
    result = run_program("", *command)
    assert (result.returncode, result.stderr) == (0, "")
    assert [item for item in commands_and_options(program) if item not in result.stdout] == []


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("nnmux ru", ["run"]),
        ("nnmux model li", ["list"]),
        ("nnmux run --lab", ["--labels"]),
        ("nnmux run --inp", ["--input"]),
        ("nnmux run --priority ", ["background", "normal", "realtime"]),
        ("nnmux run --labels ", []),
        ("nnmuxd --thr", ["--threads"]),
    ],
)
def test_completion(root: Path, line: str, expected: list[str]) -> None:
    program, *words = line.split(" ")
    script = f"""
        . {root}/usr/share/bash-completion/completions/{program}
        COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
        _nnmux "$1" "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"
        echo "${{COMPREPLY[@]}}"
    """
    result = run_program("", "bash", "-c", script, "bash", BIN / program, *words)
    assert (sorted(result.stdout.split()), result.stderr) == (expected, "")


def test_configuration_is_valid_with_every_example(root: Path, tmp_path: Path) -> None:
    text = (root / "etc/nnmux/nnmux.toml").read_text()
    folders = [tomllib.loads(text)[table]["folder"] for table in ("models", "ops")]
    text = re.sub(r"^#(?=[a-z\[])", "", text, flags=re.MULTILINE)
    # This machine has neither the package's folders nor its group.
    for folder in folders:
        text = text.replace(folder, f"{root}{folder}")
    text = text.replace('"nnmux-realtime"', '"root"')
    (tmp_path / "all.toml").write_text(text)
    result = run_program("", BIN / "nnmuxd", "--check", "--config", tmp_path / "all.toml")
    assert result.returncode == 0, result.stderr
