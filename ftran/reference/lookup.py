"""Finds what a name means in the reference, or what may have been meant by it."""

import difflib
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ftran.reference.topics import Term, Topic

_MOST_SUGGESTIONS = 5
_ANY_NAME = "NAME"


def answer(pages: Sequence[Topic], words: Sequence[str], width: int) -> list[str]:
    """The lines of all that has this name. The tables above a key may be left out, from the outermost."""
    wanted = _parts(" ".join(words))
    lines: list[str] = []
    exact = [(one, path) for one, path in _named(pages) if _parts(path) == wanted]
    # Whoever asks for `errors` means the page, and no key that ends so.
    is_page = any(one in pages for one, _ in exact)
    found = (
        exact if is_page else [*exact, *((one, path) for one, path in _named(pages) if _fits(wanted, path))]
    )
    paths: dict[Term | Topic, list[str]] = {}
    for one, path in found:
        alike = replace(one, paths=()) if isinstance(one, Term) else one
        paths.setdefault(alike, []).append(path)
    for one, its_paths in paths.items():
        lines += ["", *(one.lines(width) if isinstance(one, Topic) else _term_lines(one, its_paths, width))]
    return lines[1:]


def suggestions(pages: Sequence[Topic], words: Sequence[str]) -> list[str]:
    """The nearest name, the entries that mention all the words, and then other names that are near."""
    wanted = ".".join(_parts(" ".join(words)))
    beginnings = [rf"(?<![a-z0-9]){word}" for word in re.findall(r"[^\W_]+", wanted)]
    names: dict[str, str] = {}
    mentioning = []
    for one, path in _named(pages):
        last = _steps(path)[-1]
        shown = last if " " in path or last.startswith("-") else path
        names.setdefault(".".join(_parts(path.replace(f".{_ANY_NAME}", ""))), shown)
        if last != _ANY_NAME:
            names.setdefault(".".join(_parts(last)), last)
        text = f"{path} {one.text if isinstance(one, Term) else ' '.join(one.paragraphs)}".lower()
        if beginnings and path == one.paths[0] and all(re.search(word, text) for word in beginnings):
            mentioning.append(shown)
    close = [names[name] for name in difflib.get_close_matches(wanted, names, cutoff=0.72)]
    return list(dict.fromkeys([*close[:1], *mentioning, *close]))[:_MOST_SUGGESTIONS]


def _steps(path: str) -> list[str]:
    return [path] if path.endswith(".toml") else re.split(r"[. ]", path)


def _named(pages: Sequence[Topic]) -> Iterator[tuple[Term | Topic, str]]:
    for topic in (topic for page in pages for topic in page.walk()):
        yield from ((topic, path) for path in topic.paths)
        yield from ((term, path) for term in topic.terms for path in term.paths)


def _parts(name: str) -> list[str]:
    """As copied from a file or a message: [[fields]], fields[2].min, `ftran user add` or NO_FILE:"""
    bare = re.sub(r"\[[0-9]+\]|[][`:]", "", name.lower()).removeprefix("ftran ")
    return [re.sub(r"(?<=\w)-", "_", part) for part in re.split(r"[.\s]+", bare) if part]


def _fits(wanted: list[str], path: str) -> bool:
    def fits(wanted: list[str], steps: list[str]) -> bool:
        if not (wanted and steps):
            return not wanted
        if steps[-1] == _ANY_NAME:
            # A chosen name counts only below its table.
            return fits(wanted, steps[:-1]) or (len(wanted) > 1 and fits(wanted[:-1], steps[:-1]))
        return _parts(steps[-1]) == wanted[-1:] and fits(wanted[:-1], steps[:-1])

    return bool(wanted) and fits(wanted, _steps(path))


def _term_lines(term: Term, paths: list[str], width: int) -> list[str]:
    if not term.name.startswith("-"):
        return term.lines(width, ", ".join(dict.fromkeys(paths)) + f" in {term.file}" * bool(term.file))
    commands = dict.fromkeys(path.rpartition(".")[0].replace(".", " ") for path in paths)
    return replace(term, text=f"{term.text} Taken by: {', '.join(commands)}.").lines(width)
