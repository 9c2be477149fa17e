"""Runs one command in the virtual machine: python -m tests.vm PROGRAM [ARGUMENT]..."""

import shlex
import sys
from pathlib import Path

from tests.vm.machine import host_programs


def main(command: list[str]) -> int:
    if not command:
        sys.exit(__doc__)
    with host_programs(Path.cwd()) as machine:
        result = machine.run(f"cd {shlex.quote(str(Path.cwd()))}; {shlex.join(command)}")
        print(result.output, end="")
        if result.status != 0:
            print(f"exit status {result.status}; the guest's log:\n{machine.log()}")
        return result.status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
