"""A launcher: the words that, put before a command, run it somewhere else."""

import os
import shlex

from opfarm.errors import UsageError

DEFAULT_PYTHON = "python3"  # on the far side's activated PATH


def launcher_words(launcher: str) -> list[str]:
    try:
        words = shlex.split(launcher)
    except ValueError as error:
        raise UsageError(f"the launcher cannot be split into words: {str(error).lower()}") from error
    if not words:
        raise UsageError("the launcher is empty; give a prefix such as 'ssh HOST'")
    if operators := sorted({"|", "||", "&&", "&", ";", "<", ">"}.intersection(words)):
        raise UsageError(f"no shell runs the launcher, so {operators[0]} has no meaning in it; put that in a script")
    return [os.path.expanduser(words[0]), *words[1:]]
