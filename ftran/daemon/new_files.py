"""The files in a feed's folder that no batch has taken, for a loop that looks again and again."""

from ftran.batch.feeds.drop_folder import DropFolder
from ftran.config.request_type import RequestType
from ftran.config.settings import Settings
from ftran.errors import Code, FtranError
from ftran.locations.folder import Entry, Folder
from ftran.store.database import Connection


class NewFiles(DropFolder):
    def __init__(
        self, request_type: RequestType, file_name: str, settings: Settings, feed_name: str | None = None
    ) -> None:
        super().__init__(request_type, file_name, settings, feed_name)
        self._told: set[str] = set()

    def among(self, connection: Connection, folder: Folder, listing: list[Entry]) -> list[Entry]:
        try:
            entries = self.fitting(folder, listing)
        except FtranError as error:
            if error.code is not Code.WRONG_EXTENSION:
                raise
            entries = []
        return self.not_taken(connection, folder, entries)

    def tell_once(self, warnings: list[str]) -> None:
        for warning in warnings:
            if warning not in self._told:
                self.tell(warning)
        self._told = set(warnings)
