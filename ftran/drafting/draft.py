"""Drafts a request type and its table from a sample file, into a home."""

import re
import shlex
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import BinaryIO

from ftran.batch.type_check import checked
from ftran.config import toml
from ftran.config.home import Home
from ftran.config.layout import FileFormat
from ftran.config.request_type import RequestType
from ftran.config.type_checks import check_spec
from ftran.config.type_source import TypeSource
from ftran.config.type_spec import TypeSpec
from ftran.drafting.names import code_of
from ftran.drafting.shape import Shape
from ftran.drafting.survey import Survey, survey
from ftran.drafting.writing import request_type_text, table_text
from ftran.errors import Code, FtranError
from ftran.intake.names import split_name
from ftran.intake.unpack import unpack


@dataclass(frozen=True)
class Draft:
    code: str
    sample: Path
    sql_path: Path
    survey: Survey


def draft(home: Home, sample: Path, code: str | None = None, encoding: str = "utf-8") -> Draft:
    name = split_name(sample.name)
    code = _default_code(name.stem) if code is None else code
    if not re.fullmatch("[A-Za-z0-9][A-Za-z0-9_-]{0,62}", code):
        raise FtranError(
            Code.INVALID_CONFIG,
            f"{code!r} cannot be a request type's code.",
            "Use up to 63 letters, digits, _ and -, such as PAYMENTS.",
        )
    with toml.naming("--encoding"):
        check_spec(TypeSpec(process=False, file=FileFormat(encoding=encoding)))
    paths = [home.path / "request_types" / f"{code}.{extension}" for extension in ("toml", "sql")]
    for path in paths:
        if path.exists() or path.is_symlink():
            raise FtranError(
                Code.INVALID_PATH,
                f"{path} exists already, and is left as it is.",
                f"Name another code with --request-type, or first remove {code}.toml and {code}.sql.",
            )
    with _opened(sample, home) as stream:
        found = survey(stream, name.extension, encoding)
    texts = [request_type_text(code, found), table_text(code, found)]
    checked(RequestType.build(TypeSource(code, texts[0], {})), {})
    for path, text in zip(paths, texts, strict=True):
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    return Draft(code, sample, paths[1], found)


def next_commands(made: Draft, home: Home, *, name_home: bool) -> list[str]:
    """Shell commands that load the sample. It is dropped inside the home, never on a server."""
    option = f" --home {shlex.quote(str(home.path))}" * name_home
    shared = "@SHARED_DIR" if home.locations["SHARED_DIR"].url == "shared" else "@INSTALL_DIR/shared"
    return [
        f'psql "$(ftran db url{option})" -f {_argument(made.sql_path)}',
        f"cp -p {_argument(made.sample.absolute())} {_argument(home.path / 'shared/in')}/",
        f"ftran check --request-type {made.code}{option}",
        f"ftran run --request-type {made.code} --file-path {shared}/in "
        f"--file-name {shlex.quote(made.sample.name)}{option}",
    ]


def _argument(path: Path) -> str:
    short = str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
    return shlex.quote(f"./{short}" if short.startswith("-") else short)


def _default_code(stem: str) -> str:
    code = code_of(stem)
    is_shipped = (resources.files("ftran") / "shipped" / "request_types" / f"{code}.toml").is_file()
    return f"MY_{code}" if is_shipped else code


@contextmanager
def _opened(sample: Path, home: Home) -> Iterator[BinaryIO]:
    # As xlsx, since a workbook is the one zip that must stay packed.
    request_type = Shape({"format": "xlsx"}).request_type()
    with ExitStack() as files:
        file = files.enter_context(sample.open("rb"))
        inside = unpack(sample.name, file, request_type, home.master, home)
        yield files.enter_context(inside) if inside else file
