"""The commands for running unattended: daemon, worker, status, release, outbox and purge."""

import json
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from ftran.cli.common import (
    HERE,
    MAX_DAYS,
    MAX_ID,
    MAX_THREADS,
    FileId,
    HomeOption,
    JsonOption,
    LogFormat,
    engine_of,
    opened,
    pool_name,
    reporting_any,
    say,
    table,
    when,
)
from ftran.errors import Code, FtranError
from ftran.wording import printable

if TYPE_CHECKING:
    from ftran.outbox.deliveries import Delivery

app = typer.Typer()

_MOST_NAMED = 10


@app.command()
def daemon(log_format: LogFormat = "text", home: HomeOption = HERE) -> None:
    """Run feeds and exports on their schedules until stopped.

    It also retries records, finishes interrupted files, delivers alerts and purges. Restart it after editing
    ftran.toml or a Python module.
    """
    from ftran.daemon.supervisor import serve
    from ftran.hosting import use_log_format

    use_log_format(log_format)
    with reporting_any():
        engine = engine_of(home)
        serve(engine.home, f"daemon as {engine.actor}")


@app.command()
def status(as_json: JsonOption = False, home: HomeOption = HERE) -> None:
    """Show each feed's and export's last file, next run, backlog and failures.

    It exits 1 if one is failing, held, late or waiting for a daemon.
    """
    import msgspec

    from ftran.cli.exports import status_lines
    from ftran.features.exports import standing
    from ftran.features.feeds.status import overview

    with opened(home) as engine:
        found = overview(engine.connection, engine.home)
        exports = standing.statuses(engine.connection, engine.home, found.daemons)
    if as_json:
        of_exports = [vars(one) | {"last_file": one.last_file and one.last_file.as_json()} for one in exports]
        say(json.dumps(msgspec.to_builtins(vars(found) | {"exports": of_exports})))
    else:
        heads = ("Feed", "State", "Last file", "Next run", "Expected by", "Files waiting", "Records waiting")
        rows = [
            (
                feed.name,
                feed.state,
                (last := feed.last_file) and f"{last.file_name} ({last.status}, {when(last.accepted_at)})",
                when(feed.next_due, seconds=True),
                when(feed.expected_by),
                *(feed.waiting_files, feed.waiting_records, feed.refused_files, feed.failed_records),
            )
            for feed in found.feeds
        ]
        say(f"The daemon is {'' if found.daemons else 'not '}running.")
        say(*table((*heads, "Refused (24 h)", "Failed records (24 h)"), rows) if rows else ["No feeds."])
        for feed in found.feeds:
            for left in feed.not_taken:
                say(printable(f"{feed.name}: not taken since {when(left.since)}: {left.message}"))
            for problem in feed.problems:
                say(printable(f"{feed.name}: {problem.code}: {problem.message}"))
                say(printable(f"HINT: {problem.hint}"))
        say(*status_lines(exports))
    raise typer.Exit(any(feed.problems for feed in found.feeds) or any(one.problems for one in exports))


@app.command()
def release(file_id: FileId, home: HomeOption = HERE) -> None:
    """Let a file pass a gap in sequence numbers.

    Its feed's next run applies it.
    """
    from ftran.features.feeds import backlog

    with opened(home) as engine:
        file = backlog.release(engine, file_id)
    say(f"{printable(file)} is released. The daemon, or the next run of its feed, applies it.")


@app.command()
def worker(
    thread_pool: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            callback=pool_name,
            help="The pool to join, named with up to 40 letters, digits, dots, hyphens and underscores.",
            show_default=False,
        ),
    ],
    threads: Annotated[
        int, typer.Option(min=1, max=MAX_THREADS, help="How many units to apply at once.")
    ] = 1,
    timeout_seconds: Annotated[
        int,
        typer.Option(
            min=1, max=3600, help="After this long without a heartbeat, the worker's units go to another."
        ),
    ] = 30,
    log_format: LogFormat = "text",
    home: HomeOption = HERE,
) -> None:
    """Apply records for the runs that name a worker pool, until stopped.

    It needs only the database, from FTRAN_DATABASE_URL or a home, and any modules and secrets that the
    services use.
    """
    from ftran.hosting import use_log_format
    from ftran.workers.worker import Worker, worker_home

    use_log_format(log_format)
    with reporting_any():
        Worker(worker_home(home), thread_pool, threads, timeout_seconds).serve()


@app.command()
def outbox(
    deliver: Annotated[bool, typer.Option("--deliver", help="Try every waiting delivery now.")] = False,
    send_again: Annotated[
        list[int] | None,
        typer.Option(
            min=1,
            max=MAX_ID,
            metavar="ID",
            help="Resend this delivery, whatever its state. A subscriber's resumes at the post that failed.",
        ),
    ] = None,
    send_flagged: Annotated[
        bool, typer.Option("--send-flagged", help="Resend every flagged delivery.")
    ] = False,
    dismiss: Annotated[
        list[int] | None,
        typer.Option(
            min=1, max=MAX_ID, metavar="ID", help="Give up on this delivery, so that later ones can go."
        ),
    ] = None,
    dismiss_subscriber: Annotated[
        str | None, typer.Option(metavar="NAME", help="Give up on everything that waits for this subscriber.")
    ] = None,
    rows: Annotated[
        int | None,
        typer.Option(
            min=1,
            max=MAX_ID,
            metavar="ID",
            help="Only print the events in this subscriber delivery's next post, as JSON.",
        ),
    ] = None,
    state: Annotated[
        Literal["waiting", "flagged", "sent", "dismissed", "all"] | None,
        typer.Option(
            case_sensitive=False, help="Which deliveries to list. The default is waiting and flagged."
        ),
    ] = None,
    limit: Annotated[int, typer.Option(min=0, max=MAX_ID, help="How many to list, or 0 for all.")] = 50,
    as_json: JsonOption = False,
    home: HomeOption = HERE,
) -> None:
    """List or resend alerts, receipts, published changes and exports.

    A flagged delivery has run out of attempts, and blocks later ones to the same subscriber or export. The
    options that send exit 1 if anything remains undelivered.
    """
    from ftran.engine.notices import deliver_due
    from ftran.features.exports.sending import note_dismissed
    from ftran.features.recovery.manifests import write_queued
    from ftran.outbox import deliveries, publishing

    if rows:
        return _print_next_post(home, rows)
    states = {None: deliveries.UNDELIVERED, "all": deliveries.STATES}.get(state, [str(state)])
    lines, is_behind = [], False
    with opened(home) as engine:
        connection = engine.connection
        with connection.transaction():
            if dismiss_subscriber:
                channel = publishing.CHANNEL + printable(dismiss_subscriber)
                dismiss = [*(dismiss or ()), *deliveries.undelivered_on(connection, channel)]
            if dismiss is not None:
                lines.append(f"Dismissed {deliveries.dismiss(connection, dismiss, engine.actor):,}.")
                note_dismissed(engine, dismiss)
            if send_again:
                deliveries.send_again(connection, send_again, engine.actor)
            if send_flagged:
                deliveries.send_again(connection, None, engine.actor)
            if deliver:
                deliveries.hurry(connection)
        if dismiss:
            write_queued(engine)
        if deliver or send_again or send_flagged:
            lines.append(f"Sent {deliver_due(engine, within=None):,}.")
            is_behind = any(deliveries.backlog(connection))
        found = deliveries.search(connection, states, limit or None)
    if as_json:
        say(*(json.dumps(vars(delivery), default=lambda time: time.isoformat()) for delivery in found))
    else:
        say(
            *lines,
            *(
                _delivery_lines(found)
                if found
                else ["No deliveries." if state else "Nothing is undelivered."]
            ),
        )
        if found and len(found) == limit:
            say(f"These are the newest {limit}. --limit 0 lists all.")
    raise typer.Exit(int(is_behind))


def _print_next_post(home: Path, delivery_id: int) -> None:
    from ftran.outbox import deliveries, publishing, webhook

    with opened(home) as engine:
        delivery = deliveries.get(engine.connection, delivery_id)
        if delivery is None or delivery.kind != publishing.KIND or delivery.state == "sent":
            raise FtranError(
                Code.WRONG_STATUS,
                f"There is no delivery {delivery_id} with changes left to post.",
                "`ftran outbox` lists them.",
            )
        with closing(webhook.unsent_posts(engine.home, engine.connection, delivery)) as posts:
            post = next(posts, None)
    say(*(json.dumps(json.loads(event)) for event in (post.events if post else ())))


def _delivery_lines(found: list["Delivery"]) -> list[str]:
    heads = ("Id", "Raised", "State", "Tries", "To", "Subject", "Last error")
    rows = [
        (d.delivery_id, when(d.created_at), d.state, d.tries, d.to, d.subject, d.last_error) for d in found
    ]
    has_flagged = any(delivery.state == "flagged" for delivery in found)
    return [*table(heads, rows), *["Once the cause is gone: ftran outbox --send-flagged"] * has_flagged]


@app.command()
def purge(
    older_than: Annotated[
        int | None,
        typer.Option(
            min=0,
            max=MAX_DAYS,
            metavar="DAYS",
            help="The age to purge at. The default is `retention.days`, or else 90.",
        ),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what would be deleted.")] = False,
    as_json: JsonOption = False,
    home: HomeOption = HERE,
) -> None:
    """Delete the records of old, finished files, and old events and batches.

    Each file's counts and hashes stay, so duplicates are still detected. It is safe during runs, and leaves
    archived files and your own tables alone.
    """
    from ftran.features.recovery.manifests import keeping_manifests
    from ftran.features.retention import purge

    with opened(home) as engine:
        days = (engine.home.retention.days or purge.USUAL_DAYS) if older_than is None else older_than
        with keeping_manifests(engine, None):
            done = purge.purge(engine, days, dry_run=dry_run)
    if as_json:
        say(json.dumps({"days": days, "dry_run": dry_run, **vars(done)}))
        return
    rows = [
        ("Files emptied", done.files),
        ("Their records", done.records),
        ("Of those, failed and never corrected", done.failed_records),
        *([("Changes in history", done.history)] if engine.home.retention.history_days else []),
        ("Delivered events", done.events),
        ("Batches without files", done.batches),
        ("Old files kept: unfinished, with failed records, or still needed", done.files_kept),
    ]
    say(*table((f"{'Would purge' if dry_run else 'Purged'}, older than {days} days", ""), rows))
    if kept := done.kept_for_failures:
        named = ", ".join(map(str, kept[:_MOST_NAMED]))
        more = f" and {len(kept) - _MOST_NAMED:,} more" * (len(kept) > _MOST_NAMED)
        say(
            f"Kept for failed records: file{'s' * (len(kept) > 1)} {named}{more}. To let one go, correct "
            "them or run `ftran mark FILE_ID --from ERROR --to IGNORE`. To purge all such files, set "
            "keep_failed = false under [retention].",
        )
