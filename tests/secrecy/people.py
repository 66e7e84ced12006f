"""A table with a sensitive column, and request types that come near it in different ways."""

from ftran.config.home import Home
from ftran.secrecy.columns import Secrecy

MARKER = "SSN7351"
TABLE = """
CREATE TABLE IF NOT EXISTS person (
    code text PRIMARY KEY, name text, ssn varchar(12) UNIQUE, credit integer CHECK (credit >= 0))"""
ENTITY = '[entities.person.sections]\nDetails = { table = "person", code = "code" }\n'
PEOPLE = """
fields = [{ name = "code" }, { name = "name" }, { name = "ssn", sensitive = true }, { name = "credit" }]
services = [{ kind = "upsert", table = "person" }]
"""
CREDIT = """
fields = [{ name = "code" }, { name = "credit" }]
services = [{ kind = "update", table = "person" }]
"""
REMOVAL = 'fields = [{ name = "code" }]\nservices = [{ kind = "delete", table = "person" }]'
BY_PYTHON = """
key = ["code"]
fields = [{ name = "code" }, { name = "credit", type = "integer" }]
services = [{ kind = "python", function = "limiting:apply" }]
"""
FUNCTION = """
def apply(frame, connection):
    for code, credit in frame.select("code", "credit").rows():
        connection.execute("UPDATE person SET credit = %s WHERE code = %s", [credit, code])
"""
MAPPING = """
key = ["ID"]
attributes = ["NAME", "TAX_NUM"]
sections = [{ entity = "person", section = "Details", code = "CODE" }]
"""


def set_up(site, master="", rest="", **types):
    site.sql(TABLE)
    site.configure(master, ENTITY + rest)
    (site.home / "limiting.py").write_text(FUNCTION)
    for code, toml in types.items():
        site.request_type(toml, code)
    assert site.ftran("db", "migrate").exit == 0


def run(site, code, content, *flags):
    site.drop(f"{code}.csv", content)
    return site.run(*flags, code=code)


def migrate_history(site, mapping=MAPPING):
    (site.home / "history").mkdir(exist_ok=True)
    (site.home / "history/exports.toml").write_text('timezone = "UTC"\ndate = "AT"\nauthor = "BY"')
    (site.home / "history/OLD.toml").write_text(mapping)
    site.drop("OLD_HIST.csv", f"ID,AT,BY,CODE,NAME,TAX_NUM\n1,2001-01-01 12:00:00,ann,P1,Anne,{MARKER}old\n")
    done = site.ftran("migrate-history", "--file-path", "@SHARED_DIR/in")
    assert done.exit == 0, done.output
    return done


def secrecy(site):
    return Secrecy(site.db, Home.load(site.home))


def hidden(site):
    """Every sensitive column of the user's tables and views, as table.column."""
    found = secrecy(site)
    columns = site.sql(
        "SELECT table_schema, table_name, column_name FROM information_schema.columns"
        " WHERE table_schema IN ('public', 'mdm')"
    )
    return {f"{table}.{name}" for schema, table, name in columns if found.hides(f"{schema}.{table}", name)}
