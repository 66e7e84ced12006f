"""Which of the tables' values a preview or an undo may show to a user."""

from ftran.batch.engine import Engine
from ftran.portal.access.user import User
from ftran.portal.operations.masking import Masking, masked


class StoredValues:
    def __init__(self, user: User, engine: Engine) -> None:
        self.masking = Masking(user, engine)

    def shows_rows_of(self, table: str) -> bool:
        tables = self.masking.reader.tables
        return tables is None or self.masking.secrecy.is_among(table, tables)

    def hides(self, table: str, column: str) -> bool:
        return not self.shows_rows_of(table) or self.masking.secrecy.hides(table, column)

    def value(self, table: str, column: str, value: str | None) -> str | None:
        return masked(value) if self.hides(table, column) else value

    def key(self, table: str, key: dict[str, str | None]) -> dict[str, str | None]:
        return {column: self.value(table, column, value) for column, value in key.items()}
