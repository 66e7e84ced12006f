"""The commands for the outbox and for retention."""

import json
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from ftran.cli.opening import opened
from ftran.cli.options import (
    HERE,
    MAX_DAYS,
    MAX_ID,
    HomeOption,
    JsonOption,
)
from ftran.cli.output import say, table, when
from ftran.errors import Code, FtranError
from ftran.safe_text import printable

if TYPE_CHECKING:
    from ftran.outbox.deliveries import Delivery

app = typer.Typer()


@app.command()
def outbox(
    deliver: Annotated[
        bool, typer.Option("--deliver", help="Try every waiting delivery now. Exit 1 if any is left.")
    ] = False,
    send_again: Annotated[
        list[int] | None,
        typer.Option(min=1, max=MAX_ID, metavar="ID", help="Send this one again. Repeat it."),
    ] = None,
    send_flagged: Annotated[
        bool, typer.Option("--send-flagged", help="Send every flagged one again.")
    ] = False,
    dismiss: Annotated[
        list[int] | None, typer.Option(min=1, max=MAX_ID, metavar="ID", help="Give this one up. Repeat it.")
    ] = None,
    dismiss_subscriber: Annotated[
        str | None, typer.Option(metavar="NAME", help="Give up all that waits for this subscriber.")
    ] = None,
    rows: Annotated[
        int | None,
        typer.Option(
            min=1, max=MAX_ID, metavar="ID", help="Only print the events of its next post, as JSON."
        ),
    ] = None,
    state: Annotated[
        Literal["waiting", "flagged", "sent", "dismissed", "all"] | None,
        typer.Option(case_sensitive=False, help="Which to list. Default: waiting and flagged."),
    ] = None,
    limit: Annotated[int, typer.Option(min=0, max=MAX_ID, help="0 is for all.")] = 50,
    as_json: JsonOption = False,
    home: HomeOption = HERE,
) -> None:
    """List the alerts, receipts and changes that have not gone out, deliver them now, or send some again."""
    from ftran.batch.notices import deliver_due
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
            if send_again:
                deliveries.send_again(connection, send_again, engine.actor)
            if send_flagged:
                deliveries.send_again(connection, None, engine.actor)
            if deliver:
                deliveries.hurry(connection)
        if deliver or send_again or send_flagged:
            lines.append(f"Sent {deliver_due(engine, within=None):,}.")
            is_behind = any(deliveries.backlog(connection))
        found = deliveries.search(connection, states, limit or None)
    if as_json:
        say(*(json.dumps(vars(delivery), default=lambda time: time.isoformat()) for delivery in found))
    else:
        say(
            *lines,
            *(_listing(found) if found else ["No deliveries." if state else "Nothing is undelivered."]),
        )
        if found and len(found) == limit:
            say(f"These are the newest {limit}. --limit 0 lists all.")
    raise typer.Exit(int(is_behind))


def _print_next_post(home: Path, delivery_id: int) -> None:
    from ftran.outbox import deliveries, posts, publishing

    with opened(home) as engine:
        delivery = deliveries.get(engine.connection, delivery_id)
        if delivery is None or delivery.kind != publishing.KIND or delivery.state == "sent":
            raise FtranError(
                Code.WRONG_STATUS,
                f"There is no delivery {delivery_id} with changes left to post.",
                "`ftran outbox` lists them.",
            )
        with closing(posts.coming(engine.home, engine.connection, delivery)) as coming:
            post = next(coming, None)
    say(*(json.dumps(json.loads(event)) for event in (post.events if post else ())))


def _listing(found: list["Delivery"]) -> list[str]:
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
        typer.Option(min=0, max=MAX_DAYS, metavar="DAYS", help="Default: days under [retention], or 90."),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
    as_json: JsonOption = False,
    home: HomeOption = HERE,
) -> None:
    """Drop the records of old, finished files, and old events and batches."""
    from ftran.batch import purge as retention
    from ftran.batch.manifests.writing import keeping_manifests

    with opened(home) as engine:
        days = engine.home.retention.days if older_than is None else older_than
        with keeping_manifests(engine, None):
            done = retention.purge(engine, days, dry_run=dry_run)
    if as_json:
        say(json.dumps({"days": days, "dry_run": dry_run, **vars(done)}))
        return
    rows = [
        ("Files emptied", done.files),
        ("Their records", done.records),
        ("Of those, failed and never corrected", done.failed_records),
        ("Delivered events", done.events),
        ("Batches without files", done.batches),
        ("Old files kept: unfinished or still needed", done.files_kept),
    ]
    say(*table((f"{'Would purge' if dry_run else 'Purged'}, older than {days} days", ""), rows))
