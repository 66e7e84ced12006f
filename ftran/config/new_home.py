"""Makes a home."""

from importlib import resources
from pathlib import Path

from ftran.errors import Code, FtranError

_SHIPPED = resources.files("ftran") / "shipped"
_FOLDERS = ("request_types", "shared/in", "shared/log")


def make_home(folder: Path) -> list[str]:
    """Returns what it made. A home that exists gets only the folders that it lacks."""
    made = []
    try:
        is_new = not (folder / "ftran.toml").exists()
        for name in _FOLDERS:
            if not (folder / name).is_dir():
                (folder / name).mkdir(parents=True)
                made.append(f"{name}/")
        if is_new:
            (folder / "keys").mkdir(mode=0o700, exist_ok=True)
            for shipped in (_SHIPPED / "request_types").iterdir():
                if not (copy := folder / "request_types" / shipped.name).exists():
                    copy.write_bytes(shipped.read_bytes())
            (folder / "ftran.toml").write_bytes((_SHIPPED / "ftran.toml").read_bytes())
            made = ["ftran.toml", "keys/", *made]
    except OSError as error:
        message = f"Cannot make {error.filename}: {error.strerror}."
        raise FtranError(Code.INVALID_PATH, message, "Choose a folder that you can write to.") from None
    return made
