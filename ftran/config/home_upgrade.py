"""Brings a home's copies of shipped request types and packs up to this release. Edited ones stay."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from importlib import resources
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from ftran.config import toml
from ftran.config.new_home import SHIPPED, place_in_home, replace_file, shipped_packs, writing
from ftran.config.request_type import TypeSource
from ftran.errors import Code, FtranError
from ftran.wording import counted

_NAMES_SHOWN = 3


class ShippedCopy(NamedTuple):
    shipped: Path
    own: Path

    @property
    def is_current(self) -> bool:
        return _digest(self.own) == _digest(self.shipped)

    @property
    def is_edited(self) -> bool:
        return self.own.exists() and _digest(self.own) not in (_digest(self.shipped), *self._released)

    @property
    def is_new(self) -> bool:
        return not self._released

    @property
    def has_changed(self) -> bool:
        """Whether an earlier release shipped something else."""
        return bool(self._released - {_digest(self.shipped)})

    @property
    def _released(self) -> set[str]:
        name = self.shipped.relative_to(SHIPPED).as_posix()
        return {digest for digest, path in _released_copies() if path == name}


@dataclass
class HomeUpgrade:
    updated: list[str] = field(default_factory=list)
    to_merge: list[str] = field(default_factory=list)
    """For each edit that stands in the way, what a person must do."""


def packs_of(home: Path) -> list[Path]:
    return [pack for name, pack in shipped_packs().items() if (home / "packs" / name).is_dir()]


def outdated(home: Path) -> list[ShippedCopy]:
    """Those that `upgrade` would replace."""
    unedited = (group for group in _groups(home) if not any(copy.is_edited for copy in group))
    return list(dict.fromkeys(copy for group in unedited for copy in group if not copy.is_current))


def outdated_error(home: Path) -> FtranError | None:
    if not (names := [str(copy.own.relative_to(home)) for copy in outdated(home) if copy.own.exists()]):
        return None
    shown = ", ".join(names[:_NAMES_SHOWN]) + " and others" * (len(names) > _NAMES_SHOWN)
    message = f"The home has an earlier release's copy of {counted(len(names), 'shipped file')}: {shown}."
    return FtranError(
        Code.INVALID_CONFIG, message, "Run `ftran init --upgrade`. It keeps the files that you edited."
    )


def upgrade(home: Path) -> HomeUpgrade:
    """Safe to run again. The packs' SQL is for the caller to run."""
    done = HomeUpgrade()
    with writing():
        for pack in packs_of(home):
            _add_settings(home, pack, done)
        for copy in outdated(home):
            replace_file(copy.own, copy.shipped.read_bytes())
            done.updated.append(str(copy.own.relative_to(home)))
        for group in _groups(home):
            edited = ", ".join(str(copy.own.relative_to(home)) for copy in group if copy.is_edited)
            if edited and (newer := [str(copy.shipped) for copy in group if copy.has_changed]):
                done.to_merge.append(f"You have edited {edited}. Merge in the changes of {', '.join(newer)}")
    return done


def _groups(home: Path) -> Iterator[list[ShippedCopy]]:
    """A request type and its SQL only work together, so they are replaced together. The TOML goes last."""
    for path in sorted(SHIPPED.glob("request_types/*.toml")):
        if (home / "request_types" / path.name).is_file():
            names = (*TypeSource.read(path).files, path.name)
            yield [ShippedCopy(path.parent / name, home / "request_types" / name) for name in names]
    for pack in packs_of(home):
        for file in sorted(filter(Path.is_file, pack.rglob("*"))):
            # One that was removed stays away.
            if (copy := ShippedCopy(file, place_in_home(home, pack, file))).own.is_file() or copy.is_new:
                yield [copy]


def _add_settings(home: Path, pack: Path, done: HomeUpgrade) -> None:
    """Each key that the pack's settings have gained goes into ftran.toml, after the line that it follows."""
    earlier, path = home / "packs" / pack.name / "ftran.toml", home / "ftran.toml"
    if not earlier.is_file():
        return
    known = toml.read_text(earlier).splitlines()
    for before, line in pairwise(toml.read_text(pack / "ftran.toml").splitlines()):
        text, (key, is_key, _) = path.read_bytes().decode(), line.partition(" = ")
        own = text.splitlines(keepends=True)
        if not is_key or line in known or any(one.partition("=")[0].strip() == key for one in own):
            continue
        places = [number for number, one in enumerate(own) if one.endswith("\n") and one.strip() == before]
        if len(places) == 1:
            own.insert(places[0] + 1, line + own[places[0]].partition(before)[2])
            replace_file(path, "".join(own).encode())
            done.updated.append("ftran.toml")
        else:
            done.to_merge.append(f"Add this to ftran.toml, as in packs/{pack.name}/ftran.toml: {line}")


def _digest(path: Path) -> str | None:
    return hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else None


@cache
def _released_copies() -> list[list[str]]:
    lines = (resources.files(__package__) / "released_copies.txt").read_text().splitlines()
    return [line.split() for line in lines if not line.startswith("#")]
