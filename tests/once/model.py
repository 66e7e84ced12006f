"""What applying records one at a time gives, in plain Python. A row is {code, owner, qty, note}."""

CLEAR = "#CLEAR"
COLUMNS = ("code", "owner", "qty", "note")
OWNERS = (1, 2)

RULES = {
    "unique": "UNIQUE (code)",
    "deferred unique": "UNIQUE (code) DEFERRABLE INITIALLY DEFERRED",
    "foreign key": "FOREIGN KEY (owner) REFERENCES owner",
    "deferred foreign key": "FOREIGN KEY (owner) REFERENCES owner DEFERRABLE INITIALLY DEFERRED",
    "check": "CHECK (qty BETWEEN 0 AND 12)",
}
SERVICES = {
    "insert": 'kind = "insert", table = "item"',
    "skip": 'kind = "insert", table = "item", on_existing = "skip"',
    "update": 'kind = "update", table = "item"',
    "overwrite": 'kind = "upsert", table = "item", blank = "clear"',
    "upsert": 'kind = "upsert", table = "item"',
    "delete": 'kind = "delete", table = "item"',
    "add": 'kind = "sql", file = "add.sql"',
}
ADD = """
UPDATE item SET qty = coalesce(item.qty, 0) + coalesce(r.qty, 1) FROM records AS r WHERE item.id = r.id;
SELECT record_no, 'has no item' FROM records WHERE id NOT IN (SELECT id FROM item);
"""


class RefusedError(Exception):
    pass


def run(rows, records, services, rules, *, skip_duplicates, atomic):
    """The rows afterwards, and each record's status. `services` are pairs of a name and an op, or None."""
    start, statuses, seen = rows, [], []
    for record in records:
        if skip_duplicates and record in seen:
            statuses.append("SKIPPED")
            continue
        seen.append(record)
        try:
            after = dict(rows)
            for service, op in services:
                if op in (None, record["op"]):
                    _serve(after, record, service)
                    _check(after, [rule for rule in rules if not rule.startswith("deferred")])
            _check(after, rules)
        except RefusedError:
            statuses.append("ERROR")
        else:
            rows = after
            statuses.append("PROCESSED")
    return (start, ["ERROR"] * len(records)) if atomic and "ERROR" in statuses else (rows, statuses)


def _serve(rows, record, service):
    key, old = record["id"], rows.get(record["id"])
    new = {name: None if record[name] == CLEAR else record[name] for name in COLUMNS}
    if service == "insert" if old else service in ("update", "delete", "add"):
        raise RefusedError
    if service == "delete":
        del rows[key]
    elif service == "add":
        rows[key] = old | {"qty": (old["qty"] or 0) + (1 if new["qty"] is None else new["qty"])}
    elif not old or service == "overwrite":
        rows[key] = new
    elif service != "skip":
        rows[key] = old | {name: new[name] for name in COLUMNS if record[name] is not None}


def _check(rows, rules):
    def values(name):
        return [row[name] for row in rows.values() if row[name] is not None]

    broken = {
        "unique": len(set(values("code"))) < len(values("code")),
        "foreign key": any(owner not in OWNERS for owner in values("owner")),
        "check": any(not 0 <= qty <= 12 for qty in values("qty")),
    }
    if any(broken[rule.removeprefix("deferred ")] for rule in rules):
        raise RefusedError
