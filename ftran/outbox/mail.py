"""Email, over SMTP: alerts, and the report that tells an uploader how a job ended."""

import io
import re
import smtplib
import socket
import ssl
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from email import policy
from email.message import EmailMessage
from email.utils import format_datetime
from typing import cast

from ftran.config.home import Home
from ftran.config.request_type import has_template
from ftran.config.settings import FULL_HOST_NAME, Mail
from ftran.errors import Code, FtranError
from ftran.outbox.deliveries import Delivery
from ftran.reports import rejects
from ftran.secrecy.causes import Quoting, quoting_for_uploader
from ftran.services.http_client import trusting
from ftran.store import details, files
from ftran.store.database import Connection
from ftran.store.files import File
from ftran.wording import printable

_MAX_SUBJECT_LENGTH = 400
_LOOK_UP_SECONDS = 1

_MAX_ATTACHED_ROWS = 10_000
_MAX_ATTACHED_BYTES = 10**7


def send_alert(home: Home, connection: Connection | None, delivery: Delivery) -> None:
    lines = [delivery.subject, ""]
    for name, value in delivery.facts.items():
        label = f"{name.replace('_', ' ').capitalize()}:"
        if isinstance(value, list):
            lines += [label, *(f"  {item}" for item in value)] if value else []
        elif value is not None:
            lines.append(f"{label} {value}")
    _send(home, delivery, "\n".join(map(printable, lines)))


def send_job_report(home: Home, connection: Connection, delivery: Delivery) -> None:
    """Tells an uploader how a job ended, with their own failed rows."""
    lines, room = list(delivery.facts["lines"]), _MAX_ATTACHED_BYTES
    attached: dict[str, bytes] = {}
    for file_id in delivery.facts["file_ids"]:
        file = files.get(connection, file_id)
        statuses = rejects.given_up(files.request_type(connection, file))
        if not (count := details.count_outstanding(connection, file_id, statuses)):
            continue
        quoting = quoting_for_uploader(connection, home, file)
        is_attached = quoting.values and count <= _MAX_ATTACHED_ROWS
        name, content = _rejects(connection, file, quoting) if is_attached else ("", b"")
        if content and len(content) <= room:
            attached[name], room = content, room - len(content)
            files.note_rejects_written(connection, file)
            lines.append(
                f"{name} has the rows of job {file_id} that were not applied. Fix them, and upload it."
            )
        else:
            lines.append(f"The portal shows the rows of job {file_id} that were not applied.")
    _send(home, delivery, "\n".join(map(printable, lines)), attached)


def check_mail(home: Home) -> str:
    """Connect, log in, and ask whether the sender and the recipients would be taken. Sends nothing."""
    mail = _settings(home)
    with _session(home, mail) as server:
        code, answer = server.mail(mail.sender)
        if code != 250:
            raise smtplib.SMTPSenderRefused(code, answer, mail.sender)
        for address in home.alerts.email:
            if (reply := server.rcpt(address))[0] not in (250, 251):
                raise smtplib.SMTPRecipientsRefused({address: reply})
        server.rset()
    security = "not encrypted" if mail.security == "none" else "with TLS"
    return f"{mail.host}:{mail.server_port}, {security}{f', as {mail.username}' if mail.username else ''}"


def _rejects(connection: Connection, file: File, quoting: Quoting) -> tuple[str, bytes]:
    request_type, stream = files.request_type(connection, file), io.BytesIO()
    as_workbook = has_template(request_type)
    rejects.write(stream, connection, file, quoting, as_workbook=as_workbook)
    return rejects.name_for(connection, file, as_workbook=as_workbook), stream.getvalue()


def _send(home: Home, delivery: Delivery, text: str, attached: dict[str, bytes] | None = None) -> None:
    mail = _settings(home)
    message = EmailMessage(policy.SMTP.clone(cte_type="7bit"))
    message["From"] = mail.sender
    message["To"] = delivery.recipient
    # "=?" would begin an encoded word, which can hold anything.
    message["Subject"] = f"[ftran] {delivery.subject[:_MAX_SUBJECT_LENGTH]}".replace("=?", "=\\?")
    message["Date"] = format_datetime(delivery.created_at)
    message["Message-ID"] = f"<{delivery.event_id}.{delivery.delivery_id}@{mail.sender.partition('@')[2]}>"
    message["Auto-Submitted"] = "auto-generated"
    message.set_content(text)
    for name, content in (attached or {}).items():
        message.add_attachment(content, maintype="application", subtype="octet-stream", filename=name)
    with _session(home, mail) as server:
        server.send_message(message, mail.sender, [delivery.recipient])


def _settings(home: Home) -> Mail:
    if home.mail is None:
        raise FtranError(Code.INVALID_CONFIG, "ftran.toml has no [mail].", "Add it, with host and sender.")
    return home.mail


@contextmanager
def _session(home: Home, mail: Mail) -> Iterator[smtplib.SMTP]:
    try:
        with closing(_connect(home, mail)) as server:
            server.local_hostname = mail.ehlo_name or _full_host_name() or _address_literal(server)
            if mail.security == "starttls":
                server.starttls(context=trusting(home, mail.ca_file))
            server.ehlo_or_helo_if_needed()
            if mail.username:
                server.login(mail.username, home.secret(mail.password_file, mail.password_env))
            yield server
            # The message has been taken, whatever the goodbye.
            with suppress(OSError):
                server.quit()
    except (OSError, UnicodeError) as error:
        problem, hint = _explained(error)
        raise FtranError(
            Code.NOT_DELIVERED, f"The mail server {mail.host}:{mail.server_port} {problem}.", hint
        ) from None


def _connect(home: Home, mail: Mail) -> smtplib.SMTP:
    # Without a name of ours, smtplib asks DNS for one, with no time-out.
    where = (mail.host, mail.server_port, socket.gethostname())
    if mail.security == "tls":
        return smtplib.SMTP_SSL(*where, timeout=mail.timeout_seconds, context=trusting(home, mail.ca_file))
    return smtplib.SMTP(*where, timeout=mail.timeout_seconds)


def _full_host_name() -> str | None:
    """Strict servers refuse a short name. The look-up is on a thread, since it has no time-out."""
    names = [socket.gethostname()]
    look_up = threading.Thread(target=lambda: names.append(socket.getfqdn()), daemon=True)
    look_up.start()
    look_up.join(_LOOK_UP_SECONDS)
    full = (name for name in names if re.match(FULL_HOST_NAME, name) and not name.startswith("localhost"))
    return next(full, None)


def _address_literal(server: smtplib.SMTP) -> str:
    """What RFC 5321 has a client give when it has no full name."""
    address = cast(socket.socket, server.sock).getsockname()[0].partition("%")[0]
    return f"[IPv6:{address}]" if ":" in address else f"[{address}]"


def _explained(error: Exception) -> tuple[str, str]:
    match error:
        case ssl.SSLCertVerificationError():
            problem = f"has a certificate that is not trusted: {error.verify_message.rstrip('.')}"
            return problem, "Check host under [mail], or name the certificate's authority in ca_file."
        case smtplib.SMTPAuthenticationError():
            return "refused the login", "Check username and password_file under [mail]."
        case smtplib.SMTPHeloError():
            problem = f"refused this host's name: {_reply(error.smtp_code, error.smtp_error)}"
            return problem, "Set ehlo_name under [mail] to a name that it knows."
        case smtplib.SMTPRecipientsRefused():
            # Postfix puts off its objection to a host's name until now.
            address, (code, answer) = next(iter(error.recipients.items()))
            return (
                f"refused {address}: {_reply(code, answer)}",
                "Check the address, or ehlo_name under [mail].",
            )
        case smtplib.SMTPResponseException():
            return f"answered {_reply(error.smtp_code, error.smtp_error)}", "Check sender under [mail]."
        case smtplib.SMTPNotSupportedError():
            return f"lacks a feature: {str(error).rstrip('.')}", "Check port and security under [mail]."
        case UnicodeError():
            return "cannot be used", "Its host must be a valid name, and its username and password ASCII."
    cause = getattr(error, "strerror", None) or error
    return f"is out of reach: {cause}", "Check that it is up, and host, port and security under [mail]."


def _reply(code: int, answer: bytes | str) -> str:
    return f"{code} {answer.decode(errors='replace') if isinstance(answer, bytes) else answer}"
