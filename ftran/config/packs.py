"""Packs: request types that ship together, with their tables and settings."""

import re
from importlib import resources
from pathlib import Path
from typing import Any

from ftran.config import toml
from ftran.config.toml import Model
from ftran.errors import Code, FtranError

SHIPPED = Path(str(resources.files("ftran") / "shipped"))


class Pack(Model, frozen=True, kw_only=True):
    description: str = ""
    request_types: tuple[str, ...] = ()
    sql: tuple[str, ...] = ()
    sample: str | None = None

    @classmethod
    def read(cls, folder: Path) -> "Pack":
        with toml.naming(f"packs/{folder.name}/pack.toml"):
            return toml.load(folder / "pack.toml", cls)


def shipped_packs() -> dict[str, Path]:
    return {file.parent.name: file.parent for file in sorted(SHIPPED.glob("packs/*/pack.toml"))}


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
