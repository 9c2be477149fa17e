"""Reads the manual, so that its examples are tested as they are printed."""

import re
import textwrap
from pathlib import Path

from tests.harness.paths import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
INDENTED = re.compile(r"(?<=\n\n)(?: {4}.*\n)+")


def prose(page: Path) -> str:
    return INDENTED.sub("", FENCED.sub("", page.read_text()))


def blocks(page: Path) -> list[tuple[str, str]]:
    """Each block's language and text. One that is only indented has the language "sh"."""
    text = page.read_text()
    indented = INDENTED.findall(FENCED.sub("", text))
    return FENCED.findall(text) + [("sh", textwrap.dedent(block)) for block in indented]


def in_language(language: str) -> dict[str, str]:
    """All the pages' blocks, by names such as "api-2"."""
    return {
        f"{page.stem}-{number}": text
        for page in PAGES
        for number, text in enumerate((t for each, t in blocks(page) if each == language), 1)
    }


def example(page: str, containing: str) -> str:
    """The one block of a page that has this text."""
    (path,) = (each for each in PAGES if each.stem == page)
    (text,) = (text for _, text in blocks(path) if containing in text)
    return text
