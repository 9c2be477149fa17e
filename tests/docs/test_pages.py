"""What the manual names exists: its links, its commands and their options."""

import re
import subprocess
from functools import cache

import pytest

from tests.docs.pages import PAGES, blocks, prose
from tests.harness.paths import BIN, ROOT

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
COMMAND = re.compile(
    r"(?<!-n )(?<![^\s/])(nnmuxd|nnmux(?: (?:op|model))? [a-z]+)((?: [^#&|\n]*)?)$"
)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    return [link for link in re.findall(r"\]\(([^)\s]+)\)", prose(page)) if "://" not in link]


@cache
def help_of(command):
    program, *words = command.split()
    return subprocess.check_output([BIN / program, *words, "--help"], text=True)


@each_page
def test_links_lead_somewhere(page):
    for link in links(page):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


@each_page
def test_source_files_that_are_named_exist(page):
    folders = "|".join(path.name for path in ROOT.iterdir() if path.name != "build")
    for name in re.findall(rf"`((?:{folders})/[\w./-]*)`", prose(page)):
        assert (ROOT / name).exists(), name


def test_the_readme_leads_to_every_page():
    assert set(PAGES[1:]) <= {ROOT / link.partition("#")[0] for link in links(PAGES[0])}


def test_commands_have_the_options_that_they_are_shown_with():
    shown = [
        found.groups()
        for page in PAGES
        for language, text in blocks(page)
        if language in ("", "sh")
        for line in re.sub(r"\\\n|\n +(?=\[)", " ", text).splitlines()
        if (found := COMMAND.search(re.split(r" [#&|]", line)[0]))
    ]
    assert len(shown) > 40
    for command, rest in shown:
        assert command.split()[-1] in help_of(command).partition("Usage:")[2], command
        for option in re.findall(r"(?<![\w-])--[a-z-]+", rest):
            assert re.search(rf"{option}\b", help_of(command)), f"{command} {option}"


def test_the_daemons_page_has_all_its_options():
    page = (ROOT / "docs/daemon.md").read_text()
    for option in set(re.findall(r"--[a-z-]+", help_of("nnmuxd"))) - {"--help", "--version"}:
        assert f"| `{option}" in page


def test_run_has_the_commands_that_are_shown():
    usage = subprocess.check_output([ROOT / "run", "help"], text=True)
    for page in PAGES:
        for command in re.findall(r"\./run(?: (?:test|bench) [a-z]+\b| [a-z]+)", page.read_text()):
            assert command in usage, f"{page.name}: {command}"
