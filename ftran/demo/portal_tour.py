"""The portal's demo: two weeks of made-up work, really run, and then served until it is stopped."""

import io
import logging
import secrets
from datetime import date, timedelta

from ftran.demo import stage
from ftran.demo.stage import FACILITY, Row, Say, facility, scratch_folder, staged
from ftran.engine.context import Engine, Options
from ftran.engine.run import Source, run
from ftran.features.uploads import uploads
from ftran.portal.access import accounts
from ftran.portal.server import serve

_USER = "demo"

_SETTINGS = """
[master]
settle_seconds = 0
audit_log = true

[feeds.bank]
request_type = "PAYMENTS"
path = "@SHARED_DIR/bank"
encryption = false
validate_checksum = false
"""
_DAYS = 14
_STATUS = "BLK_UPDATE_CUST_STATUS"
# By how many days ago each was sent: who sent it, its name, its type and its rows.
_UPLOADS: dict[int, tuple[str, str, str, list[Row]]] = {
    9: (
        "logistics",
        "New depots.xlsx",
        FACILITY,
        [facility(f"DEP{number:03}", f"Sample Depot {number}", "DE", "Bremen") for number in range(1, 41)],
    ),
    6: (
        "finance",
        "Credit holds.xlsx",
        _STATUS,
        [{"customer_code": "CUST004", "status": "S", "status_reason": "Invoices overdue"}],
    ),
    3: (
        "logistics",
        "Depot links.xlsx",
        FACILITY,
        [facility("FAC001", "Example Depot", "NL", customer_code="CUST001", action="LINK")],
    ),
    1: ("finance", "Holds lifted.xlsx", _STATUS, [{"customer_code": "CUST004", "status": "A"}]),
    0: (
        "logistics",
        "Facility moves.xlsx",
        FACILITY,
        [
            *stage.DEPOT_MOVE,
            facility("FAC006", "Sample Quay", "UK", "Hull"),
            facility("FAC007", "Sample Hub", "FR", "Lyon", customer_code="CUST999", action="LINK"),
            facility("FAC002", "Example Cold Store", "DK", status="I"),
        ],
    ),
}
_MAKE_OLDER = """
WITH files AS (
    UPDATE ftran.file_request
       SET accepted_at = accepted_at - %(by)s, started_at = started_at - %(by)s, ended_at = ended_at - %(by)s
), trail AS (
    UPDATE ftran.file_request_audit SET changed_at = changed_at - %(by)s
)
UPDATE ftran.history_change_set SET changed_at = changed_at - %(by)s"""


def tour(say: Say) -> None:
    say("Starting a private PostgreSQL, and loading the pack bbu, its sample data and two weeks of files.")
    with scratch_folder() as home, staged(home, _SETTINGS, say) as sandbox:
        engine, password = sandbox.engine, secrets.token_urlsafe(12)
        logging.getLogger("ftran").setLevel(logging.WARNING)
        _work_two_weeks(engine)
        hashed = accounts.hash_password(password)
        accounts.add_account(engine.connection, engine.home, _USER, _USER, "operator", password_hash=hashed)

        def invite(url: str) -> None:
            say(f"\n  Address:   {url}\n  User:      {_USER}\n  Password:  {password}\n")
            say("The password is for this run only. Try the errors of Facility moves.xlsx, or the history of")
            say("facility FAC001. Ctrl-C stops the demo and removes all of it.")

        serve(engine.home, "portal", "127.0.0.1", 0, invite)
    say("The demo has cleaned up. For a portal of your own: ftran init --pack bbu")


def _work_two_weeks(engine: Engine) -> None:
    folder = engine.home.path / "shared" / "bank"
    folder.mkdir(parents=True)
    for ago in reversed(range(_DAYS)):
        engine.connection.execute(_MAKE_OLDER, {"by": timedelta(days=1)})
        day = date.today() - timedelta(days=ago)
        if day.weekday() < 5:
            content = stage.daily_file(day, 400 + ago * 137 % 500, wrong=5 * (ago % 4 == 0))
            (folder / f"PAY_{day:%m%d}.csv").write_bytes(content)
            engine.actor = "scheduler"
            for error in run(engine, Source.of_feed(engine.home, "bank"), Options()).errors:
                raise error
        if ago in _UPLOADS:
            engine.actor, name, code, rows = _UPLOADS[ago]
            workbook = io.BytesIO(stage.filled_workbook(engine.home.request_type(code), rows))
            uploads.upload(engine, workbook, name, code, f"RITM00{10_500 - ago * 17}")
            uploads.advance_waiting(engine)
