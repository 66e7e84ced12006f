"""What ftran takes from the environment, and how little of it other programs get."""

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

from ftran.config.toml import Mistake, WrongValue, key_below, shaped

_NAME = r"[A-Za-z_][A-Za-z0-9_]*"
_REFERENCE = re.compile(rf"(?P<literal>\$\$\{{)|\$\{{(?:(?P<name>{_NAME})(?::-(?P<default>[^{{}}]*))?\}})?")
_FOR_PROGRAMS = ("PATH", "LD_LIBRARY_PATH")

Variable = Annotated[str, shaped(rf"^{_NAME}\Z", "the name of a variable alone, such as BANK_PASSWORD")]


class Expansion:
    """Fills in ${NAME} in the values of parsed TOML, so that no variable can add a key or end a string."""

    def __init__(self, data: dict[str, Any]) -> None:
        self._written: dict[str, str] = {}
        self._unset: dict[str, str] = {}
        self.files: dict[str, str] = {}
        """How each file's name was written. By mistake, the variable may hold the secret itself."""
        self.data: dict[str, Any] = self._filled(data, "")
        if self._unset:
            named = ", ".join(f"{name} (for {key})" for name, key in self._unset.items())
            raise Mistake(
                f"the environment has no value for {named}.",
                "Set it, or give a default, as in ${NAME:-default}. For ${ itself, write $${.",
            )

    @contextmanager
    def hiding_values(self) -> Iterator[None]:
        """A mistake names the variable, and not what it holds."""
        try:
            yield
        except WrongValue as mistake:
            if written := self._written.get(mistake.key):
                raise Mistake(f"{mistake.key} cannot be the value of {written}.", mistake.hint) from None
            raise

    def _filled(self, value: Any, key: str) -> Any:
        if isinstance(value, dict):
            return {name: self._filled(item, key_below(key, name)) for name, item in value.items()}
        if isinstance(value, list):
            return [self._filled(item, f"{key}[{number}]") for number, item in enumerate(value, 1)]
        if not (isinstance(value, str) and "${" in value):
            return value
        if key.endswith("_env") and ".values." not in key:
            raise Mistake(
                f"{key} takes a variable's name, not its value.", "Write the name without ${ and }."
            )
        filled = _REFERENCE.sub(lambda found: self._value(found, key), value)
        if names := [f"${{{found['name']}}}" for found in _REFERENCE.finditer(value) if found["name"]]:
            self._written[key] = " with ".join(names)
            if key.endswith("_file"):
                self.files[filled] = value
        return filled

    def _value(self, found: re.Match[str], key: str) -> str:
        if found["literal"]:
            return "${"
        if not (name := found["name"]):
            hint = "Write ${NAME} or ${NAME:-default}. For ${ itself, write $${."
            raise Mistake(f"{key} has a ${{ that names no variable.", hint)
        # Deployment tools pass a missing value as an empty one, and an empty url means another database.
        value = os.environ.get(name) or found["default"]
        if value is None:
            self._unset.setdefault(name, key)
        return value or ""


def require_one_source(table: object, key: str, *secrets: str) -> None:
    for secret in secrets:
        if getattr(table, f"{secret}_file") and getattr(table, f"{secret}_env"):
            raise Mistake(f"{key} has both {secret}_file and {secret}_env.", "Keep one.")


@contextmanager
def as_file(secret: str) -> Iterator[Path]:
    """For a library that takes a key only from a file. The file has no name, and on Linux no disk."""
    in_memory = hasattr(os, "memfd_create")
    with os.fdopen(os.memfd_create("key"), "wb") if in_memory else tempfile.TemporaryFile() as file:
        file.write(os.fsencode(f"{secret}\n"))
        file.seek(0)
        yield Path(f"/dev/fd/{file.fileno()}")


def for_programs() -> dict[str, str]:
    """The environment of gpg and PostgreSQL. Both outlive a run, and any other variable may be a secret."""
    return {name: os.environ[name] for name in _FOR_PROGRAMS if name in os.environ} | {"LC_ALL": "C"}
