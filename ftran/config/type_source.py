"""A request type as written: what is kept with each file, so that a restart reads it the same way."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

from ftran.config import toml


@dataclass(frozen=True)
class TypeSource:
    code: str
    toml: str
    files: dict[str, str]
    """The SQL files and templates that its services name."""

    @classmethod
    def read(cls, path: Path) -> "TypeSource":
        with toml.naming(f"request_types/{path.name}"):
            text = toml.read_text(path)
            services = toml.parse(text).get("services")
            names = [
                service[key]
                for service in (services if isinstance(services, list) else [])
                for key in ("file", "template", "tangled")
                if isinstance(service, dict) and isinstance(service.get(key), str)
            ]
            return cls(path.stem, text, {name: toml.read_text(path.parent / name) for name in names})

    @property
    def hash(self) -> str:
        return hashlib.sha256(
            json.dumps([self.code, self.toml, self.files], sort_keys=True).encode()
        ).hexdigest()
