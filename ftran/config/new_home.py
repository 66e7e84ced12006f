"""Makes a home, and copies a pack into one. Nothing that exists is overwritten."""

import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from importlib import resources
from pathlib import Path
from typing import Any

from ftran.config import toml
from ftran.config.request_type import TypeSource
from ftran.config.toml import Model
from ftran.errors import Code, FtranError

SHIPPED = Path(str(resources.files("ftran") / "shipped"))

_FOLDERS = ("request_types", "shared/in", "shared/log")


class Pack(Model, frozen=True, kw_only=True):
    """A set of request types that ships with its tables."""

    description: str = ""
    """What the pack is for."""
    request_types: tuple[str, ...] = ()
    """The request types to copy into the home."""
    sql: tuple[str, ...] = ()
    """The scripts to run, in order and in one transaction."""
    sample: str | None = None
    """The script that `--sample-data` runs."""

    @classmethod
    def read(cls, folder: Path) -> "Pack":
        with toml.naming(f"packs/{folder.name}/pack.toml"):
            return toml.load(folder / "pack.toml", cls)


def make_home(folder: Path) -> list[str]:
    """Returns what it made. A home that exists gets only the folders that it lacks."""
    made = []
    with writing():
        is_new = not (folder / "ftran.toml").exists()
        for name in _FOLDERS:
            if not (folder / name).is_dir():
                (folder / name).mkdir(parents=True)
                made.append(f"{name}/")
        if is_new:
            (folder / "keys").mkdir(mode=0o700, exist_ok=True)
            _copy_types(
                folder, {file.stem for file in SHIPPED.glob("request_types/*.toml")} - types_of_packs()
            )
            _copy(SHIPPED / "ftran.toml", folder / "ftran.toml")
            made = ["ftran.toml", "keys/", *made]
    return made


def copy_pack(folder: Path, pack: Path) -> list[str]:
    """Returns what it added to the home."""
    added = set()
    with writing():
        if _copy_types(folder, Pack.read(pack).request_types):
            added.add("request_types/")
        for file in filter(Path.is_file, pack.rglob("*")):
            if _copy(file, place := place_in_home(folder, pack, file)):
                added.add("history/" if place.is_relative_to(folder / "history") else f"packs/{pack.name}/")
        if (pack / "ftran.toml").is_file() and _add_tables(folder / "ftran.toml", pack / "ftran.toml"):
            added.add("ftran.toml")
    return sorted(added)


def place_in_home(folder: Path, pack: Path, file: Path) -> Path:
    """Mappings of old history are looked for in one folder of the home, whichever pack they are of."""
    inner = file.relative_to(pack)
    return folder / inner if inner.parts[0] == "history" else folder / "packs" / pack.name / inner


def shipped_packs() -> dict[str, Path]:
    return {file.parent.name: file.parent for file in sorted(SHIPPED.glob("packs/*/pack.toml"))}


def types_of_packs() -> set[str]:
    return {code for pack in shipped_packs().values() for code in Pack.read(pack).request_types}


def shipped_pack(name: str) -> Path:
    packs = shipped_packs()
    if name not in packs:
        raise FtranError(Code.INVALID_CONFIG, f"There is no pack {name}.", toml.nearest(name, packs))
    return packs[name]


def lacking_tables(own: str, offered: str) -> str:
    """The [tables] of one TOML text that another lacks, as they are written."""
    present = toml.parse(own)
    tables = re.split(r"(?m)^(?=(?:#.*\n)*\[)", offered)
    lacking, comments = [], ""
    for table in tables:
        if heading := re.search(r"(?m)^\[.*", table):
            if not _has(present, toml.parse(heading[0])):
                lacking.append(comments + table)
            comments = ""
        else:
            comments += table
    return "".join(lacking)


def _has(data: Any, path: dict[str, Any]) -> bool:
    return all(isinstance(data, dict) and key in data and _has(data[key], rest) for key, rest in path.items())


def _copy_types(folder: Path, codes: Iterable[str]) -> bool:
    shipped = SHIPPED / "request_types"
    sources = [TypeSource.read(shipped / f"{code}.toml") for code in codes]
    names = [name for source in sources for name in (*source.files, f"{source.code}.toml")]
    copied = [name for name in names if _copy(shipped / name, folder / "request_types" / name)]
    return bool(copied)


def _copy(source: Path, copy: Path) -> bool:
    if copy.exists():
        return False
    replace_file(copy, source.read_bytes())
    return True


def replace_file(path: Path, content: bytes) -> None:
    """All at once, since a file that was cut short would pass for an edited one. Its rights stay."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    draft.touch(0o600 if path.exists() else 0o666)
    draft.write_bytes(content)
    if path.exists():
        with suppress(PermissionError):
            os.chown(draft, path.stat().st_uid, path.stat().st_gid)
        shutil.copymode(path, draft)
    draft.replace(path)


def _add_tables(own: Path, offered: Path) -> bool:
    with toml.naming("ftran.toml"):
        text = toml.read_text(own)
        if not (lacking := lacking_tables(text, toml.read_text(offered))):
            return False
        try:
            toml.parse(f"{text}\n{lacking}")
        except toml.Mistake:
            hint = f"Merge packs/{offered.parent.name}/ftran.toml into it, then run this again."
            raise toml.Mistake("the pack's tables clash with its own.", hint) from None
    with own.open("a", encoding="utf-8") as file:
        file.write(f"\n{lacking}")
    return True


@contextmanager
def writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        message = f"Cannot make {error.filename}: {error.strerror}."
        raise FtranError(Code.INVALID_PATH, message, "Choose a folder that you can write to.") from None
