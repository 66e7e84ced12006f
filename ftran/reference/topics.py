"""A part of the reference, and how it reads as Markdown and in a terminal."""

import textwrap
from collections.abc import Iterator
from dataclasses import dataclass

_INDENT = " " * 4


@dataclass(frozen=True)
class Term:
    """A key, an option or a code."""

    name: str
    facts: str
    """What its definition says: its type and default, or its exit code."""
    text: str
    paths: tuple[str, ...] = ()
    """The names under which it is found, the usual one first. NAME stands for a name that users choose."""
    file: str = ""
    """Where a key goes, unless that is ftran.toml. It is said where the key is shown alone."""

    def markdown(self) -> str:
        facts = f" ({self.facts})".replace("\\", "\\\\") * bool(self.facts)
        return f"- **`{self.name}`**{facts}: {self.text}"

    def lines(self, width: int, name: str = "") -> list[str]:
        heading = (name or self.name) + f"  ({self.facts.replace('`', '')})" * bool(self.facts)
        return [*_wrapped(heading, width, "", _INDENT * 2), *_wrapped(self.text, width, _INDENT, _INDENT)]


@dataclass(frozen=True)
class Topic:
    """A page, a file, a table or a command. Its paragraphs may have `code`, but no other markup."""

    title: str
    paragraphs: tuple[str, ...] = ()
    terms: tuple[Term, ...] = ()
    topics: tuple["Topic", ...] = ()
    paths: tuple[str, ...] = ()

    def walk(self) -> Iterator["Topic"]:
        yield self
        for topic in self.topics:
            yield from topic.walk()

    def markdown(self, level: int = 1) -> str:
        listed = "\n".join(term.markdown() for term in self.terms)
        below = (topic.markdown(level + 1) for topic in self.topics)
        return "\n\n".join(filter(None, (f"{'#' * level} {self.title}", *self.paragraphs, listed, *below)))

    def lines(self, width: int, level: int = 1) -> list[str]:
        title = self.title.replace("`", "")
        lines = [title, ("=" if level < 3 else "-") * min(len(title), width)]
        for paragraph in self.paragraphs:
            lines += ["", *_wrapped(paragraph, width)]
        for term in self.terms:
            lines += ["", *term.lines(width)]
        for topic in self.topics:
            lines += ["", "", *topic.lines(width, level + 1)]
        return lines


def _wrapped(text: str, width: int, first: str = "", rest: str = "") -> list[str]:
    # An option or a path that is broken over two lines can be neither copied nor searched for.
    return textwrap.wrap(
        text,
        width,
        initial_indent=first,
        subsequent_indent=rest,
        break_on_hyphens=False,
        break_long_words=False,
    )
