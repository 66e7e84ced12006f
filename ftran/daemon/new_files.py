"""The files in a feed's folder that no batch has taken."""

import logging

from ftran.config.request_type import RequestType
from ftran.config.settings import Settings
from ftran.errors import Code, FtranError
from ftran.intake import pickup
from ftran.intake.names import plain_name
from ftran.locations.folder import Entry, Folder
from ftran.store import files
from ftran.store.database import Connection

log = logging.getLogger("ftran")


class NewFiles:
    def __init__(self, request_type: RequestType, file_name: str, settings: Settings) -> None:
        self._type, self._file_name, self._settings = request_type, file_name, settings
        self._finished: set[tuple[str, str]] = set()
        self._told: set[str] = set()

    def among(self, connection: Connection, folder: Folder, listing: list[Entry]) -> list[Entry]:
        try:
            entries = pickup.choose(folder, listing, self._file_name, self._type, self._settings, self._tell)
        except FtranError as error:
            if error.code is not Code.WRONG_EXTENSION:
                raise
            self._tell(f"{error.message} {error.hint}")
            entries = []
        self._finished &= {(entry.name, entry.stamp) for entry in entries}
        return self.not_taken(connection, folder, entries)

    def not_taken(self, connection: Connection, folder: Folder, entries: list[Entry]) -> list[Entry]:
        entries = [entry for entry in entries if (entry.name, entry.stamp) not in self._finished]
        if not entries:
            return []
        accepted = {file.file_name for file in files.unfinished(connection, self._type.code, str(folder))}
        names = [plain_name(entry.name) for entry in entries]
        left = files.left_in_place(connection, self._type.code, str(folder), names)
        self._finished |= {(file.file_name, str(file.origin_stamp)) for file in left}
        return [e for e in entries if e.name not in accepted and (e.name, e.stamp) not in self._finished]

    def _tell(self, warning: str) -> None:
        if warning not in self._told:
            self._told.add(warning)
            log.warning("%s", warning)
