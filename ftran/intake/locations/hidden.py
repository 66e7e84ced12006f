"""A whole file that no partner sees yet, and that is revealed in one step."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from ftran.errors import Code
from ftran.intake.locations.folder import Folder
from ftran.intake.locations.storage import BucketStorage


@dataclass(frozen=True)
class HiddenFile:
    folder: Folder
    name: str
    """The one that it will have."""
    handle: str
    """Its hidden name. A bucket has no rename, so there it is the id of an upload that is not completed."""

    @classmethod
    def upload(cls, folder: Folder, name: str, blocks: Iterable[bytes], mark: str) -> "HiddenFile":
        """It clears what a kill left under the same `mark`."""
        with folder.explaining(Code.NOT_DELIVERED, f"write {name} to"):
            if isinstance(folder.storage, BucketStorage):
                return cls(folder, name, folder.storage.stage(folder.path / name, blocks))
            with folder.draft(mark, blocks) as draft:
                return cls(folder, name, draft)

    def exists(self) -> bool:
        if not isinstance(self.folder.storage, BucketStorage):
            return self.folder.stat(self.handle) is not None
        with self.folder.explaining(Code.NOT_DELIVERED, f"look for the upload of {self.name} in"):
            return self.folder.storage.is_staged(self.folder.path / self.name, self.handle)

    def is_revealed(self) -> bool:
        return self.folder.stat(self.name) is not None

    def is_half_renamed(self) -> bool:
        """OpenSSH renames by making a link and removing the old name, and may be stopped between."""
        if self.folder.is_in_bucket:
            return False
        old, new = self.folder.stat(self.handle), self.folder.stat(self.name)
        return bool(old and new and not old.is_vague and (old.size, old.modified) == (new.size, new.modified))

    def reveal(self) -> None:
        """It replaces no other file. A refusal is an OSError."""
        storage, path = self.folder.storage, self.folder.path
        if isinstance(storage, BucketStorage):
            storage.publish(path / self.name, self.handle)
        else:
            storage.rename(path / self.handle, path / self.name, replace=False)

    def discard(self) -> None:
        storage, path = self.folder.storage, self.folder.path
        with self.folder.explaining(Code.NOT_DELIVERED, "tidy"), suppress(FileNotFoundError):
            if isinstance(storage, BucketStorage):
                storage.unstage(path / self.name, self.handle)
            else:
                storage.remove(path / self.handle)
