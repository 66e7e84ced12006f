"""What was received and what became of it, for the user's request types."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime

from ftran.engine.context import Engine
from ftran.errors import Code, FtranError
from ftran.features.reconcile import workbook
from ftran.features.reconcile.reconcile import Balance, Reconciler
from ftran.portal.access import users
from ftran.portal.access.users import User
from ftran.portal.operations import downloads
from ftran.portal.operations.downloads import Attachment
from ftran.portal.operations.masking import Masking
from ftran.portal.operations.statements import wanted

MOST_RECORDS_READ = 5_000_000


@dataclass(frozen=True)
class Period:
    first_day: date
    last_day: date
    request_type: str | None
    more_sums: list[str]

    @classmethod
    def of(
        cls, first: date | None, last: date | None, request_type: str | None, sums: Sequence[str]
    ) -> "Period":
        """It ends today, and begins on the first of the month in which it ends, unless it is told."""
        last = last or datetime.now().astimezone().date()
        return cls(first or last.replace(day=1), last, request_type, list(filter(None, map(wanted, sums))))


def balances(user: User, engine: Engine, period: Period) -> list[Balance]:
    """Without the sums of sensitive fields."""
    read = 0

    def before_reading(records: int) -> None:
        nonlocal read
        if (read := read + records) > MOST_RECORDS_READ:
            raise FtranError(
                Code.INVALID_REQUEST,
                f"Those sums need more than {MOST_RECORDS_READ:,} records to be read.",
                "Choose fewer days, or ask whoever runs ftran to have these sums kept.",
            )

    reconciler = Reconciler(engine.connection, engine.home, Masking(user, engine).fields, before_reading)
    codes = users.types_among(user, period.request_type)
    return reconciler.balances(period.first_day, period.last_day, period.more_sums, codes)


def as_workbook(user: User, engine: Engine, period: Period) -> Attachment:
    found, name = balances(user, engine, period), workbook.name_for(period.first_day, period.last_day)
    return downloads.written(engine, name, lambda stream: workbook.write(stream, found))
