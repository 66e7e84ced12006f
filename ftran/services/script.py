"""The service `sql`. Its statements run inside a function, where they cannot commit."""

import re

from ftran.config.service import Service
from ftran.errors import Code, FtranError
from ftran.services import steps
from ftran.services.statements import split
from ftran.store.frames import quote_text

_CONTROLS_TRANSACTION = re.compile(
    r"(begin|start|commit|end|rollback|abort|savepoint|release)\b", re.IGNORECASE
)


def parts(file: str, script: str) -> list[str]:
    found = split(script)
    if not found:
        raise FtranError(Code.SETUP_FAULT, f"{file} holds no statement.", "Write the service's SQL in it.")
    for control in filter(None, map(_CONTROLS_TRANSACTION.match, found)):
        raise FtranError(
            Code.SETUP_FAULT,
            f"{file} has {control[0].upper()}, but a service cannot commit or roll back.",
            "Take it out: ftran commits each record together with its status.",
        )
    return found


def statements(number: int, service: Service, script: str, *, undo: bool) -> list[str]:
    """`undo` says that something before the script may have been written for the records that it fails."""
    *earlier, last = parts(service.file, script)
    result = steps.SQL["script_result"].format(
        number=number,
        statement=quote_text(last),
        widen=steps.SQL["widen"] if service.handles_order else "",
        then=steps.without_found(undo=undo or service.undo),
        misuse=steps.MISUSE,
        refused=quote_text(f"was refused by {service.file}"),
        wrong_columns=quote_text(f"The last statement of {service.file} returns rows that lack record_no."),
        wrong_record=quote_text(f"{service.file} failed a record_no that is not in `records`."),
    )
    return [
        f"ftran_ignored := set_config('ftran.service', '{number}', true);",
        "IF EXISTS (SELECT FROM pg_temp.records) THEN",
        *(f"EXECUTE {quote_text(part)};" for part in earlier),
        result,
        "END IF;",
        "ftran_ignored := set_config('ftran.service', '0', true);",
    ]


def makes_tables(script: str) -> bool:
    return bool(re.search(r"\b(temp|temporary)\b", script, re.IGNORECASE))
