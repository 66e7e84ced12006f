"""A feed of payments whose files have no proof of their end."""

from tests.daemon.running import feed
from tests.locations.site import files_under

PLAIN = """duplicate_file_by = []
services = [{ kind = "insert", table = "payment" }]
[[fields]]
name = "id"
[[fields]]
name = "amount"
type = "decimal"
"""


def lines(*ids):
    return "".join(f"{one},1.50\n" for one in ids)


def csv(*ids):
    return f"id,amount\n{lines(*ids)}"


def far_feed(site, odd, master="", location="", rest="", more=""):
    site.configure(master, rest + odd.location_toml(more=location) + feed(folder="@FAR/in", more=more))


def run(site, *flags):
    return site.ftran("run", "--feed", "acme", "--json", *flags)


def code(done):
    return done.json["error_code"]


def private_copies(site):
    return list(files_under(site.home / "var/downloads").values())


def not_taken(site):
    return {
        one["file_name"]: one["reason"]
        for one in site.ftran("status", "--json").json["feeds"][0]["not_taken"]
    }


def a_day_passes(site):
    site.sql("UPDATE ftran.watched_file SET since = since - interval '1 day', look_at = now()")
