"""Tracked tables, and request types that write them in every way."""

TABLES = """
CREATE TABLE depot (
    code text PRIMARY KEY, id bigint GENERATED ALWAYS AS IDENTITY, name text UNIQUE, size numeric(8, 2),
    doubled numeric GENERATED ALWAYS AS (size * 2) STORED, note text, tags text[] DEFAULT '{a,"b c",NULL}',
    made timestamptz DEFAULT clock_timestamp(), is_open boolean DEFAULT true, mark char(3) DEFAULT 'x');
CREATE TABLE link (
    code text REFERENCES depot ON UPDATE CASCADE ON DELETE CASCADE, client text, PRIMARY KEY (code, client));
INSERT INTO depot (code, name, size) VALUES ('A', 'Alpha', 1), ('B', 'Beta', 2), ('C', 'Gamma', 3);
INSERT INTO link VALUES ('A', 'x'), ('B', 'x'), ('B', 'y')"""
ENTITIES = """
[entities.depot.sections]
Depot = { table = "depot", code = "code" }
Clients = { table = "link", code = "code" }
"""
UPSERT = """
fields = [{name = "code"}, {name = "name"}, {name = "size"}]
services = [{kind = "upsert", table = "depot"}]
"""
SCRIPTED = """
key = ["code"]
serial = true
duplicate_file_by = []
fields = [{name = "code"}, {name = "action"}, {name = "value"}]
services = [{kind = "sql", file = "act.sql", handles_order = true}]
"""
ACT = """
DO $$ DECLARE r record; BEGIN FOR r IN SELECT * FROM records ORDER BY record_no LOOP
  BEGIN CASE r.action
    WHEN 'add' THEN INSERT INTO depot (code, name) VALUES (r.code, r.value);
    WHEN 'name' THEN UPDATE depot SET name = r.value WHERE code = r.code;
    WHEN 'size' THEN UPDATE depot SET size = r.value::numeric WHERE code = r.code;
    WHEN 'move' THEN UPDATE depot SET code = r.value WHERE code = r.code;
    WHEN 'drop' THEN DELETE FROM depot WHERE code = r.code;
    WHEN 'link' THEN INSERT INTO link VALUES (r.code, r.value);
    WHEN 'unlink' THEN DELETE FROM link WHERE (code, client) = (r.code, r.value);
  END CASE; EXCEPTION WHEN integrity_constraint_violation THEN NULL; END;
END LOOP; END $$"""


def contents(site):
    """Every tracked table, as text."""
    names = site.sql("SELECT DISTINCT relation::text FROM ftran.history_section")
    return {name: sorted(row for (row,) in site.sql(f"SELECT t::text FROM {name} AS t")) for (name,) in names}


class Depots:
    def __init__(self, site):
        self.site, self.sql, self.sent = site, site.sql, 0
        site.sql(TABLES)
        site.request_type(UPSERT)
        site.request_type(SCRIPTED, "S", act=ACT)
        self.track()
        self.at_first = contents(site)

    def track(self, more="", master=""):
        self.site.configure(master, ENTITIES + more)
        done = self.site.ftran("db", "migrate")
        assert done.exit == 0, done.output

    def send(self, *rows, code="T", head="code,name,size", name=None, exit=0):
        self.sent += 1
        self.site.drop(name or f"{self.sent}.csv", "\n".join([head, *rows, ""]))
        done = self.site.run(code=code)
        assert done.exit == exit, done.output
        return done.file["file_id"]

    def act(self, *rows):
        return self.send(*rows, code="S", head="code,action,value")

    def undo(self, file_id=1, *flags):
        done = self.site.ftran("undo", file_id, "--yes", "--json", *flags)
        assert done.exit == 0, done.output
        return done.json

    def refused(self, file_id=1):
        before = contents(self.site)
        done = self.site.ftran("undo", file_id, "--yes", "--json")
        assert (done.exit, contents(self.site)) == (1, before), done.output
        return done

    def conflicts(self, file_id=1):
        done = self.refused(file_id)
        assert "UNDO_CONFLICT" in done.stderr
        assert self.site.ftran("undo", file_id, "--json").json == done.json
        return sorted(
            (*one["key"].values(), one["column"] or "", one["cause"]) for one in done.json["conflicts"]
        )

    def rows(self):
        return self.sql("SELECT code, name, size::integer FROM depot ORDER BY code")

    @property
    def is_as_at_first(self):
        return contents(self.site) == self.at_first
