"""Which exports answer a file. It owes each from before it is closed, so that a kill loses none."""

import logging
from contextlib import suppress

import psycopg

from ftran.engine.context import Engine
from ftran.errors import Code, FtranError
from ftran.features.exports.exported import SQL
from ftran.store.files import File
from ftran.wording import counted

log = logging.getLogger("ftran")


def owe(engine: Engine, file: File) -> list[str]:
    names = [
        name for name, one in engine.home.exports.items() if one.after and _is_of(engine, file, one.after)
    ]
    for name in names:
        engine.connection.execute(SQL["owe"], [file.file_id, name])
    return names


def file_ended(engine: Engine, file: File) -> None:
    """Call it with the type lock, so that the query sees the file as it ended."""
    for name in owe(engine, file):
        make_due(engine, name, file.file_id)


def catch_up(engine: Engine, feed: str | None) -> None:
    """Those of a feed that failed before, or that a recovery left."""
    for name in (name for name, one in engine.home.exports.items() if feed and one.after == feed):
        make_due(engine, name)


def make_due(engine: Engine, name: str, file_id: int | None = None) -> None:
    """A failure is the export's, and stops no file."""
    from ftran.features.exports.export import acknowledge  # A home without exports need not load it.

    for result in acknowledge(engine, name, file_id):
        if isinstance(result, FtranError):
            log.warning("%s: %s %s Then: ftran export %s", result.code, result.text, result.hint, name)
        else:
            log.info("Made %s.", result)


def failures(engine: Engine, batch_id: int) -> list[FtranError]:
    """For each export, one error that tells of all that it failed to make for the batch's files and feed."""
    names, errors = [name for name, one in engine.home.exports.items() if one.after], []
    with suppress(psycopg.Error):  # The batch has met that fault too.
        for name, count, message, hint in (
            engine.connection.execute(SQL["failed_in_batch"], [batch_id, names]) if names else ()
        ):
            others = f" That goes for {counted(count - 1, 'other file')} too." * (count > 1)
            hint = f"{hint} Then: ftran export {name}. What was applied stays applied."
            errors.append(FtranError(Code.CANNOT_EXPORT, message + others, hint))
    return errors


def _is_of(engine: Engine, file: File, feed_name: str) -> bool:
    """A run may have named the feed's type and folder, and not the feed."""
    feed = engine.home.feed(feed_name)
    if file.feed_name or file.request_type != feed.request_type or not file.origin:
        return file.feed_name == feed_name
    with suppress(FtranError):
        return engine.locations.place(file.origin) == engine.locations.place(feed.path)
    return False
