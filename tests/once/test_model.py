"""However a file is cut into units and lanes, the result is that of one record at a time."""

import random

import pytest

from ftran.services import shortcuts
from tests.invariants import check_records
from tests.once import model

FIELDS = ("id", "op", *model.COLUMNS)
MIXES = [
    *([(name, None)] for name in model.SERVICES),
    [("insert", "a"), ("update", "b"), ("delete", "c")],
    [("delete", "c"), ("upsert", "a"), ("add", "b")],
    [("skip", None), ("add", None)],
    [("upsert", None), ("add", "a"), ("delete", "c")],
    [("delete", "c"), ("insert", None)],
]
ROWS = {key: {"code": key, "owner": 1, "qty": key, "note": "old"} for key in range(1, 7)}


def some_records(chance, count, keys, *, clears):
    def value(*values):
        return chance.choice([*values, None, None, *([model.CLEAR] if clears else [])])

    records = []
    for _ in range(count):
        fresh = {
            "id": chance.randint(1, keys),
            "op": chance.choice("aabc"),
            "code": value(*range(1, 12)),
            "owner": value(1, 1, 1, 2, 2, 2, 3),
            "qty": value(-1, *range(7)),
            "note": value("x", "y", "z"),
        }
        records.append(chance.choice(records) if records and chance.random() < 0.1 else fresh)
    return records


def compare(site, chance, records, services, rules, settings, unit_records):
    site.sql(f"""
        DROP TABLE IF EXISTS item, owner;
        CREATE TABLE owner (owner int PRIMARY KEY);
        INSERT INTO owner VALUES (1), (2);
        CREATE TABLE item (id int PRIMARY KEY, code int, owner int, qty int, note text
                           {"".join(f", {model.RULES[rule]}" for rule in rules)});
        INSERT INTO item SELECT n, n, 1, n, 'old' FROM generate_series(1, {len(ROWS)}) AS n""")
    lines = [f"{name} = {str(value).lower()}" for name, value in settings.items()]
    lines += ["duplicate_file_by = []", 'key = ["id"]' if any(s == "add" for s, _ in services) else ""]
    types = {name: "text" if name in ("op", "note") else "integer" for name in FIELDS}
    fields = (f'{{name = "{name}", type = "{kind}"}}' for name, kind in types.items())
    tables = (model.SERVICES[name] + (f""", when = "op = '{op}'" """ if op else "") for name, op in services)
    lines += [f"fields = [{', '.join(fields)}]", f"services = [{{{'}, {'.join(tables)}}}]"]
    site.request_type("\n".join(lines), add=model.ADD)
    site.configure(f"unit_records = {unit_records}")
    rows = [FIELDS, *(["" if one[name] is None else str(one[name]) for name in FIELDS] for one in records)]
    site.drop("a.csv", "".join(",".join(row) + "\n" for row in rows))

    flags = ["--threads", chance.randint(1, 4), *(["--file-chunks"] if chance.random() < 0.3 else [])]
    done = site.run(*flags)

    case = (services, rules, settings, unit_records, flags, done.output)
    options = {name: settings.get(name) for name in ("skip_duplicates", "atomic")}
    expected, statuses = model.run(ROWS, records, services, rules, **options)
    query = "SELECT status FROM ftran.file_request_detail WHERE file_id = %s ORDER BY record_no"
    assert [status for (status,) in site.sql(query, done.file["file_id"])] == statuses, case
    found = {key: dict(zip(model.COLUMNS, row, strict=True)) for key, *row in site.sql("TABLE item")}
    assert found == expected, case
    check_records(site)


def random_case(site, services, seed):
    chance = random.Random(f"{services} {seed}")
    settings = {name: chance.random() < 0.2 for name in ("serial", "skip_duplicates", "service_logs")}
    settings["atomic"] = chance.random() < 0.2
    rules = chance.sample(sorted(model.RULES), chance.randint(0, 3))
    clears = any(name in ("update", "upsert") for name, _ in services) and not settings["skip_duplicates"]
    records = some_records(chance, 50, chance.choice([3, 10, 25]), clears=clears)
    if settings["atomic"]:
        # Its deferred constraints wait for the end of the file. Most random files would also just fail.
        rules = [rule for rule in rules if not rule.startswith("deferred")]
        _, statuses = model.run(ROWS, records, services, rules, skip_duplicates=False, atomic=False)
        if chance.random() < 0.7:
            records = [one for one, s in zip(records, statuses, strict=True) if s != "ERROR"] or records
    compare(site, chance, records, services, rules, settings, chance.choice([2, 7, 20, 1000]))


@pytest.mark.parametrize("services", MIXES, ids=lambda mix: "+".join(name for name, _ in mix))
def test_any_units_and_threads_give_what_one_record_at_a_time_gives(site, services):
    for seed in range(2):
        random_case(site, services, seed)


@pytest.mark.parametrize("service", ["update", "upsert", "overwrite"])
def test_collapsed_updates_give_what_one_record_at_a_time_gives(site, service, monkeypatch):
    results, collapsed = [], shortcuts.collapsed
    monkeypatch.setattr(
        shortcuts, "collapsed", lambda *given: results.append(collapsed(*given)) or results[-1]
    )
    for seed, keys in enumerate((1, 6, 9)):
        chance = random.Random(seed)
        records = some_records(chance, 120, keys, clears=service != "overwrite")
        compare(site, chance, records, [(service, None)], [], {"atomic": seed == 1}, 50)
    assert any(result is not None for result in results)


@pytest.mark.parametrize("rule", ["unique", "deferred unique"])
@pytest.mark.parametrize("freeing", ["a", "c"])
def test_record_cannot_take_a_unique_value_that_only_a_later_one_frees(site, rule, freeing):
    blank = dict.fromkeys(FIELDS)
    records = [blank | {"id": 9, "op": "a", "code": 1}, blank | {"id": 1, "op": freeing, "code": 20}]
    compare(site, random.Random(0), records, [("delete", "c"), ("upsert", "a")], [rule], {}, 1000)
    assert site.statuses() == ["ERROR", "PROCESSED"]
