"""A marker in a sensitive column, sought in all that ftran gives out, after every kind of failure.

The routes come from the app's own table, so a new one is searched too.
"""

import io
import itertools
import logging
import re
import zipfile

from ftran.portal.access.users import ROLES
from tests.portal.test_pages import eventually
from tests.portal.test_routes import MARKING, VALUES, call
from tests.secrecy import people
from tests.secrecy.people import MARKER

NAME = "Annabel"
"""In a column that is not sensitive, of a table that a limited user was not given."""
RULES = """
ALTER TABLE person ADD digits text GENERATED ALWAYS AS (upper(ssn)) STORED;
CREATE TABLE audit (code text, was jsonb);
CREATE FUNCTION watch() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    IF NEW.credit = 13 THEN RAISE 'no % for %', NEW.ssn, NEW.name USING DETAIL = NEW.ssn; END IF;
    IF NEW.credit = 14 THEN RAISE insufficient_privilege USING MESSAGE = NEW.ssn || NEW.name; END IF;
    INSERT INTO audit VALUES (NEW.code, to_jsonb(OLD));
    RETURN NEW;
END $$;
CREATE TRIGGER watch BEFORE UPDATE ON person FOR EACH ROW EXECUTE FUNCTION watch();
"""
FORMATS = 'duplicate_file_by = []\nservice_logs = true\nfile = { format = "csv", also = ["xlsx"] }\n'
TYPES = {
    "PEOPLE": people.PEOPLE,
    "CREDIT": people.CREDIT,
    "UNMARKED": """
        fields = [{ name = "code" }, { name = "tin" }]
        services = [{ kind = "update", table = "person", columns = { code = "code", ssn = "tin" } }]""",
    "SCRIPT": people.BY_PYTHON.replace('"python", function = "limiting:apply"', '"sql", file = "tell.sql"'),
    "PYTHON": people.BY_PYTHON,
    "ATOMIC": "atomic = true" + people.CREDIT,
    "HELD": "guards = { approval = true }\n" + people.REMOVAL,
    "REMOVAL": people.REMOVAL,
}
TELL = "SELECT record_no, 'has ' || ssn, ssn FROM records JOIN person USING (code)"
RECORDS = {
    "PEOPLE": [
        *(f"P{n},{NAME},{MARKER}{n},5" for n in (1, 2, 3)),
        *(f"P4,x,{MARKER}1,5", f"P5,x,{MARKER}5,-1", f"P6,x,{MARKER}toolong,1", f"P7,x,x,{MARKER},1"),
    ],
    "CREDIT": ["P1,-1", "P1,13", "P1,6", "P9,1"],
    "UNMARKED": [f"P1,{MARKER}2", f"P1,{MARKER}toolong", f"P2,{MARKER}22"],
    "SCRIPT": ["P1,1"],
    "PYTHON": ["P1,-1", "P1,13"],
    "ATOMIC": ["P1,-1"],
    "HELD": ["P2"],
    "REMOVAL": ["P3"],
}
COLUMNS = {"PEOPLE": "code,name,ssn,credit", "UNMARKED": "code,tin", "HELD": "code", "REMOVAL": "code"}
LIMITED = ["CREDIT", "SCRIPT", "PYTHON", "ATOMIC", "HELD", "REMOVAL"]


def csv(code, records=None):
    return "\n".join([COLUMNS.get(code, "code,credit"), *(records or RECORDS[code]), ""])


def text_of(content):
    if not zipfile.is_zipfile(io.BytesIO(content)):
        return content.decode(errors="replace")
    with zipfile.ZipFile(io.BytesIO(content)) as workbook:
        return "".join(text_of(workbook.read(name)) for name in workbook.namelist())


class Search:
    def __init__(self, portal):
        self.portal, self.seen = portal, {}
        portal.add_user("limited", "operator", LIMITED)
        self.clients = {name: portal.client(name) for name in ("operator", "viewer", "uploader", "limited")}

    def ask(self, name, method, path, **parts):
        client = self.clients[name]
        response = client.request(method, path, **parts) if parts else call(client, method, path)
        assert "INTERNAL_ERROR" not in response.text, path
        self.seen[name, method, path, len(self.seen)] = text_of(response.content)
        return response

    def routes(self, method, choices):
        """Each route as each user. Where it has many paths, the users take turns at them."""
        for rule in self.portal.server.app.state.rules:
            names = re.findall(r"\{(\w+)[^}]*\}", rule.path)
            if method not in rule.methods or rule.is_public or rule.path == "/sign-out":
                continue
            able = ROLES[ROLES.index(rule.role) :]
            paths = list(itertools.product(*(choices.get(name, [VALUES[name]]) for name in names)))
            for turn, values in enumerate(paths):
                users = (
                    [able[turn % len(able)], *["limited"] * (turn % 2 == 0)] if paths[1:] else self.clients
                )
                path = re.sub(r"\{[^}]*\}", "{}", rule.path).format(*values)
                query = {"entity": "person", "code": "P1", "view": "blame"}
                query |= MARKING if path.endswith("/mark") else {}
                for user in users:
                    self.ask(user, method, path, **({"params": query} if method == "GET" else {}))

    def holding(self, marker, by=None):
        return [at for at, text in self.seen.items() if marker in text and by in (None, at[0])]


def test_a_sensitive_value_is_in_no_route_download_mail_post_or_log(site, portal, smtp, webhook, caplog):
    rest = 'Audit = { table = "audit", code = "code" }\n'
    rest += smtp.toml() + webhook.toml(site.home, 'email = ["ops@example.com"]')
    rest += f'[subscribers.crm]\nurl = "{webhook.url}"\nsecret_file = "secret"\nentities = ["person"]\n'
    site.sql(people.TABLE + ";" + RULES)
    site.request_type("", "SCRIPT", tell=TELL)
    types = {code: FORMATS + toml for code, toml in TYPES.items()}
    people.set_up(site, 'receipt_path = "@SHARED_DIR/receipts"', rest, **types)

    said = [people.migrate_history(site)]
    for code in TYPES:
        site.drop(f"{code}.csv", csv(code))
        flags = ("--request-type", code, "--file-path", "@SHARED_DIR/in")
        said += [site.ftran("plan", *flags)] if code in ("UNMARKED", "HELD") else []
        said.append(site.ftran("run", *flags, "--error-log-path", "@SHARED_DIR/log"))
    said.append(people.run(site, "ATOMIC", csv("ATOMIC", ["P1,14"])))
    assert "SETUP_FAULT" in said[-1].output
    said.append(site.ftran("files", "--json"))
    dropped = [file_id for (file_id,) in site.sql("SELECT file_id FROM ftran.file_request ORDER BY 1")]

    search = Search(portal)
    logging.getLogger("ftran").addHandler(caplog.handler)
    for code in ("PEOPLE", "CREDIT", "UNMARKED", "SCRIPT", "PYTHON"):
        user = "limited" if code in LIMITED else "uploader"
        header, *lines = (line.split(",") for line in csv(code).split())
        records = [dict(zip(header, line, strict=True)) for line in lines if len(line) == len(header)]
        answer = search.ask(user, "POST", f"/api/ingest/{code}", json={"records": records})
        assert "ERROR" in {result["status"] for result in answer.json()["results"]}
        file = {"file": ("a.csv", csv(code))}
        assert search.ask(user, "POST", f"/api/request-types/{code}/preview", files=file).is_success
    for code in ("CREDIT", "UNMARKED"):
        file = {"file": ("a.csv", csv(code))}
        upload = search.ask("operator", "POST", f"/api/request-types/{code}/files", files=file).json()
        dropped.append(upload["job"]["file_id"])
    eventually(lambda: sum(mail["To"] == "operator@example.com" for mail in smtp.messages) == 2)
    choices = {"file_id": dropped, "request_type": ["CREDIT"], "entity": ["person"]}
    search.routes("GET", choices)
    search.ask("operator", "GET", "/api/entities/person/history", params={"code": "P3"})
    search.routes("POST", choices | {"file_id": dropped[-3:-1]})
    portal.stop()
    said.append(site.ftran("outbox", "--deliver"))

    outside = {f"command {number}": done.output for number, done in enumerate(said)}
    outside |= {"the portal's log": caplog.text, "posts": str(webhook.tries)}
    for number, mail in enumerate(smtp.messages):
        parts = (text_of(part.get_payload(decode=True) or b"") for part in mail.walk())
        outside[f"mail {number}"] = mail["Subject"] + "".join(parts)
    for path in (*site.shared.glob("log/*"), *site.shared.glob("receipts/*")):
        outside[path.name] = path.read_text()
    assert [where for where, text in outside.items() if MARKER in text] == []
    assert search.holding(MARKER) == []
    assert search.holding(NAME, by="limited") == []

    # The search could have found it.
    causes = site.sql(
        "SELECT DISTINCT request_type FROM ftran.file_request JOIN ftran.file_request_detail AS d"
        " USING (file_id) WHERE strpos(d.error_message, %s) > 0",
        MARKER,
    )
    assert {code for (code,) in causes} == {"PEOPLE", "CREDIT", "UNMARKED", "SCRIPT", "PYTHON", "ATOMIC"}
    assert search.holding(NAME, by="viewer") and NAME in outside["posts"]
    assert any(".errors.csv" in where for where in outside) and any(".receipt" in where for where in outside)
    assert any(part.get_filename() for mail in smtp.messages for part in mail.walk())
