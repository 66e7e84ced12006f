"""Which of the tables' values a preview or an undo may show to a user."""

from ftran.batch.engine import Engine
from ftran.portal.access import rights
from ftran.portal.access.user import User
from ftran.portal.operations.masking import Secrets, masked


class StoredValues:
    def __init__(self, user: User, engine: Engine) -> None:
        self.secrets = Secrets.of(engine)
        self._sees_all = user.request_types is None and user.entities is None
        self._tables = {
            section.table.removeprefix("public.")
            for entity in rights.entity_names(engine.home, user)
            for section in engine.home.entities[entity].sections.values()
        }

    def shows_rows_of(self, table: str) -> bool:
        """A row holds what any request type wrote, so the rule is that of entity history."""
        return self._sees_all or table.removeprefix("public.") in self._tables

    def hides(self, table: str, column: str) -> bool:
        return not self.shows_rows_of(table) or self.secrets.hides_column(table, column)

    def value(self, table: str, column: str, value: str | None) -> str | None:
        return masked(value) if self.hides(table, column) else value

    def key(self, table: str, key: dict[str, str | None]) -> dict[str, str | None]:
        return {column: self.value(table, column, value) for column, value in key.items()}
