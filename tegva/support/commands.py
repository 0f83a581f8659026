"""Commands that a message offers as the next step."""

import shlex
import subprocess
import sys


def command_text(*words: object) -> str:
    """Return a `tegva` command with these words, quoted so that it can be pasted into this system's shell."""
    join = subprocess.list2cmdline if sys.platform == "win32" else shlex.join
    return join(["tegva", *map(str, words)])
