"""Every `ftran ...` in the manual is one that the command line takes."""

import re
import shlex

import pytest

from tests.docs.command_line import COMMANDS, options_of, split
from tests.docs.pages import PAGES, blocks, label, names, prose

# At the start of a line, after a prompt, a variable or &&, or inside $(...).
_CALL = re.compile(r"(?:^(?:\$ |\w+=\S+ )?|&& |\$\()ftran ([^#&)\n]+)", re.MULTILINE)
_EXAMPLES = blocks("sh", "console", pages=PAGES)
CALLS = sorted({call.strip() for block in _EXAMPLES for call in _CALL.findall(block.text)})


@pytest.mark.parametrize("call", CALLS)
def test_a_command_in_an_example_parses(call):
    name, arguments = split(shlex.split(call))
    existing = [__file__ if re.fullmatch(r"[^@]+\.(csv|xlsx)", word) else word for word in arguments]
    assert COMMANDS[name].make_context(name, existing).args == []


@pytest.mark.parametrize("page", PAGES, ids=label)
def test_the_commands_and_options_in_sentences_exist(page):
    for mention in names(prose(page)):
        program, *words = mention.split()
        if program == "ftran" and words and words != ["--version"]:
            name, arguments = split(words)
            if name not in {command.split()[0] for command in COMMANDS} - COMMANDS.keys():
                known = {spelling for spellings in options_of(name) for spelling in spellings}
                assert {word for word in arguments if word.startswith("-")} <= known, mention
