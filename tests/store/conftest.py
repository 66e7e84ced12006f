import msgspec
import pytest

from ftran.config.home import Home
from ftran.store.database import Database


@pytest.fixture
def database_at(tmp_path):
    """Makes the Database of a home that names a URL."""
    (tmp_path / "ftran.toml").touch()
    return lambda url: Database(msgspec.structs.replace(Home.load(tmp_path), database_url=url))
