"""Reads the named statements of a .sql file that ships in a package."""

import re
from functools import cache
from importlib import resources


@cache
def load(package: str, file: str) -> dict[str, str]:
    text = (resources.files(package) / file).read_text(encoding="utf-8")
    parts = re.split(r"^-- name: (\w+)\n(?:--.*\n)*", text, flags=re.MULTILINE)
    return {name: sql.strip() for name, sql in zip(parts[1::2], parts[2::2], strict=True)}
