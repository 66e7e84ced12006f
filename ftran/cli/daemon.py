"""The commands for running unattended: daemon, status and release."""

import json

import typer

from ftran.cli.opening import engine_of, opened, reporting_any
from ftran.cli.options import (
    HERE,
    FileId,
    HomeOption,
    JsonOption,
    LogFormat,
)
from ftran.cli.output import say, table, when
from ftran.safe_text import printable

app = typer.Typer()


@app.command()
def daemon(log_format: LogFormat = "text", home: HomeOption = HERE) -> None:
    """Run the feeds of ftran.toml on their schedules, until stopped."""
    from ftran.daemon.supervisor import serve
    from ftran.hosting.log_format import use_format

    use_format(log_format)
    with reporting_any():
        engine = engine_of(home)
        serve(engine.home, f"daemon as {engine.actor}")


@app.command()
def status(as_json: JsonOption = False, home: HomeOption = HERE) -> None:
    """Show each feed's last file, next run, backlog and failures. Exits 1 if one needs a person."""
    import msgspec

    from ftran.batch.feeds.overview import overview

    with opened(home) as engine:
        found = overview(engine.connection, engine.home)
    if as_json:
        say(json.dumps(msgspec.to_builtins(found)))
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
    raise typer.Exit(any(feed.problems for feed in found.feeds))


@app.command()
def release(file_id: FileId, home: HomeOption = HERE) -> None:
    """Let a file that is held by a gap in sequence numbers pass. Its feed's next run applies it."""
    from ftran.batch.feeds import sequence_gaps

    with opened(home) as engine:
        file = sequence_gaps.release(engine, file_id)
    say(f"{printable(file)} is released. The daemon, or the next run of its feed, applies it.")
