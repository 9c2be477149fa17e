"""Runs clang-tidy on the sources that a change can have affected.

    python -m tests.harness.tidy BUILD [--since COMMIT]

A source is affected if it, or a project header that it includes, differs from COMMIT; with no
COMMIT, all are. Passes are remembered by content, so a source is never checked twice unchanged.
"""

import argparse
import functools
import hashlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.harness.paths import CACHE, ROOT

SETTINGS = ROOT / ".clang-tidy"


def output(*command: str | Path) -> str:
    return subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout


def files_read(build: Path) -> dict[Path, set[Path]]:
    """For each source that has been compiled, the files under ROOT that the compiler read."""
    found = {}
    for record in output("ninja", "-C", build, "-t", "deps").split("\n\n"):
        names = [line.strip() for line in record.splitlines() if line.startswith(" ")]
        paths = [Path(os.path.normpath(build / name)) for name in names]
        if paths:
            # The record of a target that has not been rebuilt can name a header that has gone.
            own = {path for path in paths if path.is_relative_to(ROOT) and path.exists()}
            found[paths[0]] = own | {SETTINGS}
    return found


def changed_since(commit: str) -> set[Path]:
    names = output("git", "diff", "-z", "--name-only", commit)
    names += output("git", "ls-files", "-z", "--others", "--exclude-standard")
    return {ROOT / name for name in names.split("\0") if name}


@functools.cache
def digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--since")
    options = parser.parse_args()
    build = options.build.resolve()

    read = files_read(build)
    changed = changed_since(options.since) if options.since else None
    version = output("clang-tidy", "--version")
    passes = CACHE / "tidy"
    passes.mkdir(parents=True, exist_ok=True)
    due = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        source = Path(entry["file"])
        read.setdefault(source, {source, SETTINGS})  # For a target that is not built by default.
        if source.is_relative_to(build) or (changed is not None and not read[source] & changed):
            continue
        command = entry["command"].replace(str(ROOT), "")
        key = "\n".join([version, command, *map(digest, sorted(read[source]))])
        stamp = passes / hashlib.sha256(key.encode()).hexdigest()
        if not stamp.exists():
            due[source] = stamp

    def check(source: Path) -> bool:
        command = ["clang-tidy", "-p", str(build), "--quiet", str(source)]
        result = subprocess.run(command, capture_output=True, text=True)
        if result.returncode == 0:
            due[source].touch()
        else:
            print(result.stdout + result.stderr, flush=True)
        return result.returncode == 0

    print(f"clang-tidy: {len(due)} sources to check", flush=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return 0 if all(list(pool.map(check, due))) else 1


if __name__ == "__main__":
    sys.exit(main())
