"""The email that tells an uploader how a job ended, with their own failed rows."""

import io

from ftran.config.home import Home
from ftran.config.template_columns import has_template
from ftran.outbox import mail
from ftran.outbox.deliveries import Delivery
from ftran.reports import rejects
from ftran.safe_text import printable
from ftran.secrecy.causes import SENDER, Quoting, quoting_for
from ftran.store import details, files
from ftran.store.database import Connection
from ftran.store.files import File

MAX_ROWS = 10_000
MAX_BYTES = 10**7


def send(home: Home, connection: Connection, delivery: Delivery) -> None:
    lines, room = list(delivery.facts["lines"]), MAX_BYTES
    attached: dict[str, bytes] = {}
    for file_id in delivery.facts["file_ids"]:
        file = files.get(connection, file_id)
        statuses = rejects.given_up(files.request_type(connection, file))
        if not (count := details.count_outstanding(connection, file_id, statuses)):
            continue
        quoting = quoting_for(SENDER, connection, home, file)
        is_attached = quoting.values and count <= MAX_ROWS
        name, content = _rejects(connection, file, quoting) if is_attached else ("", b"")
        if content and len(content) <= room:
            attached[name], room = content, room - len(content)
            files.note_rejects_written(connection, file)
            lines.append(f"{name} has the rows of {file} that were not applied. Fix them, and upload it.")
        else:
            lines.append(f"For the rows of {file} that were not applied: ftran rejects {file_id}")
    mail.send(home, delivery, "\n".join(map(printable, lines)), attached)


def _rejects(connection: Connection, file: File, quoting: Quoting) -> tuple[str, bytes]:
    request_type, stream = files.request_type(connection, file), io.BytesIO()
    as_workbook = has_template(request_type)
    rejects.write(stream, connection, file, quoting, as_workbook=as_workbook)
    return rejects.name_for(connection, file, as_workbook=as_workbook), stream.getvalue()
