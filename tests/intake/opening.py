"""Takes bytes through fetch and unwrap, as a run does."""

from ftran.intake.arrival import Arrival, fetch, unwrap
from tests.locations.site import request_type

DATA = b"id,amount\n007,10.50\n"


def opened(site, data, name="a.csv", file="", **changes):
    site.drop(name, data)
    settings = site.settings(**changes)
    arrival = Arrival.dropped(site.folder, site.folder.stat(name), settings)
    try:
        with (
            fetch(arrival, settings, site.home) as copy,
            unwrap(arrival, copy, request_type(file), settings, site.home) as plain,
        ):
            assert plain.seekable()
            assert _only_as_dropped(site)
            return plain.read()
    finally:
        assert _only_as_dropped(site)


def _only_as_dropped(site):
    """Nothing that was decrypted or unpacked has a name."""
    kept = [path for path in site.home.var().rglob("*") if path.is_file()]
    return all(path.parent.parent.parent.name == "downloads" for path in kept)
