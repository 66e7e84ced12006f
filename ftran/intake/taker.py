"""One taker for a folder: its archive names the database that takes its files, which stops a copied home."""

import hashlib
import io
import os
import socket
from contextlib import suppress
from pathlib import Path

from ftran.config.home import Home
from ftran.errors import Code, FtranError
from ftran.locations.folder import Folder
from ftran.store.database import Connection

_SERVER = "SELECT system_identifier || '/' || current_database() FROM pg_catalog.pg_control_system()"


def require_sole_taker(
    connection: Connection, folder: Folder, place: str, request_type: str, archive: Folder, *, claim: bool
) -> None:
    """With `claim`, become the taker if there is none."""
    home = folder.location.home
    prefix = f".ftran-taker-{_short(f'{request_type} {place}')}"
    claims, own = archive.child(prefix), _short(_identity(connection, home))
    names = _names_in(claims)
    if claim and not names and not _goes_with_a_copy(folder):
        note = f"{home.path} on {socket.gethostname()} takes {request_type} from {place}\n"
        try:
            claims.make()
            claims.put(own, io.BytesIO(os.fsencode(note)))
        except FtranError as error:
            if error.code is Code.INTERRUPTED:
                raise
            return  # The first move reports an archive that cannot be written to.
        if (names := _names_in(claims)) != [own]:  # Another claimed it in the same moment.
            with suppress(OSError):
                claims.storage.remove(claims.path / own)
    if others := [name for name in names if name != own]:
        raise FtranError(
            Code.OTHER_TAKER,
            f"Another database takes the {request_type} files of {folder}, so nothing was taken. "
            f"{claims}/{others[0]} names its home.",
            "If this home is a copy, give its feeds folders of their own. If it has replaced the other, "
            "which no longer runs, delete that file.",
        )


def _names_in(claims: Folder) -> list[str]:
    return [one.name for one in claims.entries() if one.name[0] != "."] if claims.is_folder() else []


def _identity(connection: Connection, home: Home) -> str:
    """The same for all that share a database, and for a standby that has taken over."""
    if home.database_url is None:
        # A copy of the home has a copy of the embedded cluster, with the same identifier.
        return f"home {home.path.stat().st_ino}"
    return str(connection.execute(_SERVER).fetchall()[0][0])


def _goes_with_a_copy(folder: Folder) -> bool:
    """Whether a copy of the home would have a folder of its own."""
    home, name = folder.location.home, folder.location.name
    is_relative = name == "INSTALL_DIR" or not Path(home.locations[name].url).is_absolute()
    return is_relative and not folder.storage.remote and folder.path.is_relative_to(home.path)


def _short(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:16]
