"""Whether the database is behind its archives. Unless it was restored or restarted, that takes one query."""

from collections.abc import Iterator
from contextlib import suppress

from ftran.batch.engine import Engine
from ftran.batch.manifests.journal import DamagedError, Journal, archive_path, journals_in, name_for
from ftran.batch.manifests.manifest import SQL
from ftran.batch.manifests.owner import Owner, owner_of
from ftran.errors import Code, FtranError
from ftran.store import locks

_REST_SECONDS = 60


def require_current(engine: Engine, request_type: str | None = None) -> Owner:
    """After a mere restart, an archive that is out of reach stops only the request types that use it."""
    owner, connection = owner_of(engine), engine.connection
    if not (owner.is_restored or owner.is_restarted):
        return owner
    resting: dict[str, bool] = dict(connection.execute(SQL["archives"]).fetchall())
    has_seen_all = True
    seen: list[Journal] = []
    for archive, codes in archives_of(engine).items():
        is_needed = owner.is_restored or request_type in codes
        if resting.get(archive) and not is_needed:
            has_seen_all = False
            continue
        try:
            seen += (journals := journals_in(engine, owner, archive))
            is_behind = any(map(has_news, journals))
        except FtranError as error:
            if is_needed:
                doubt = "The database may have been restored, and only its archives can tell."
                raise FtranError(error.code, f"{doubt} {error.message}", error.hint) from None
            let_rest(engine, name_for(owner, archive), archive)
            has_seen_all = False
            continue
        if is_behind:
            raise found_behind(engine, archive)
    for journal in lost(engine, owner, seen):
        raise FtranError(
            Code.DATABASE_BEHIND, loss_of(journal), "`ftran recover` shows how to go on without it."
        )
    if has_seen_all:
        connection.execute(SQL["note_current"])
    return owner


def lost(engine: Engine, owner: Owner, found: list[Journal]) -> list[Journal]:
    """After a restore, those that were written to and are gone, as when a disk is not mounted."""
    in_use = [path for path, codes in archives_of(engine).items() if codes] if owner.is_restored else []
    rows = engine.connection.execute(SQL["lost"], [in_use, [journal.name for journal in found]])
    return [Journal(engine, owner, archive, name) for name, archive in rows]


def loss_of(journal: Journal) -> str:
    return (
        f"The database was restored, and {journal.root} has none of its manifests, "
        "so what it lacks is not known. Mount or restore the archive."
    )


def found_behind(engine: Engine, archive: str) -> FtranError:
    engine.connection.execute(SQL["note_behind"])
    return FtranError(
        Code.DATABASE_BEHIND,
        f"{archive or 'var/archive'} has manifests that this database lacks, as it does after a restore.",
        "`ftran recover` shows what is missing, and `ftran recover --yes` replays it.",
    )


def let_rest(engine: Engine, journal: str, archive: str) -> None:
    """So that those who can do without it need not each wait for its server."""
    engine.connection.execute(SQL["rest"], {"journal": journal, "archive": archive, "seconds": _REST_SECONDS})


def archives_of(engine: Engine) -> dict[str, set[str]]:
    """Each that is or was in use, and whose location is still known, with its request types."""
    home = engine.home
    found: dict[str, set[str]] = {path: set() for path, _ in engine.connection.execute(SQL["archives"])}
    found.setdefault(archive_path(home.master), set())
    for code in home.request_type_codes():
        with suppress(FtranError):  # A mistake in one is for its own run to report.
            request_type = home.request_type(code)
            for feed in (None, *(name for name, one in home.feeds.items() if one.request_type == code)):
                found.setdefault(archive_path(home.settings(request_type, feed)), set()).add(code)
    return {path: codes for path, codes in found.items() if _is_known(engine, path)}


def _is_known(engine: Engine, path: str) -> bool:
    with suppress(FtranError):
        return not path or bool(engine.locations.place(path))
    return False


def unseen(journal: Journal) -> Iterator[int]:
    ((last_no,),) = journal.engine.connection.execute(SQL["last_no"], [journal.name])
    return iter(range(last_no + 1, journal.last_no() + 1))


def is_queued(journal: Journal, token: str) -> bool:
    """Then the database has all that the entry says, and only missed that it was written."""
    return bool(journal.engine.connection.execute(SQL["is_queued"], [journal.name, token]).rowcount)


def has_news(journal: Journal) -> bool:
    connection = journal.engine.connection
    with connection.transaction():
        locks.lock_for_transaction(connection, f"journal {journal.name}")
        try:
            return not all(is_queued(journal, journal.read(number).token) for number in unseen(journal))
        except DamagedError:
            return True
