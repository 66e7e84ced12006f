"""Tables of every make, and the files that cannot be undone."""

import pytest

from tests.undo.depots import UPSERT, contents


def trigger(when, body):
    return (
        f"CREATE FUNCTION act() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {body}; RETURN NEW; END $$;"
        f"CREATE TRIGGER act {when} FOR EACH ROW EXECUTE FUNCTION act()"
    )


def test_columns_added_or_renamed_since_are_no_obstacle(depots):
    depots.act("A,drop,", "B,size,7", "C,move,D")
    depots.sql("ALTER TABLE depot ADD extra text DEFAULT 'new'; ALTER TABLE depot RENAME size TO area")
    depots.sql("UPDATE depot SET extra = 'edited'")
    depots.undo()
    rows = depots.sql("SELECT code, id, area, extra FROM depot ORDER BY 1")
    assert rows == [("A", 1, 1, "new"), ("B", 2, 2, "edited"), ("C", 3, 3, "edited")]


def test_swapped_values_and_keys_go_back(depots):
    depots.act("A,name,t", "B,name,Alpha", "A,name,Beta", "A,move,T", "B,move,A", "T,move,B", "A,link,z")
    depots.undo()
    assert depots.is_as_at_first


def test_a_total_that_a_trigger_keeps_is_put_back_once(depots):
    body = "UPDATE depot SET size = size + CASE TG_OP WHEN 'INSERT' THEN 1 ELSE -1 END WHERE code = 'C'"
    depots.sql(trigger("AFTER INSERT OR DELETE ON link", body))
    depots.act("A,link,p", "A,link,q")
    assert depots.undo()["set_by_triggers"] == []
    assert depots.is_as_at_first


def test_a_value_that_a_trigger_insists_on_is_named(depots):
    depots.sql(trigger("BEFORE UPDATE ON depot", "NEW.made := clock_timestamp()"))
    depots.send("A,,10")
    assert depots.undo()["set_by_triggers"] == ["depot.made"]
    assert depots.rows()[0] == ("A", "Alpha", 1)


def test_a_trigger_that_updates_its_own_row_is_listed_after_its_cause(depots):
    depots.sql(
        trigger(
            "AFTER INSERT OR UPDATE ON depot",
            "UPDATE depot SET size = 50 WHERE code = NEW.code AND size > 50",
        )
    )
    depots.send("A,,99", "B,,7", "D,Delta,98")
    # What a trigger did for an earlier statement stays before a later one.
    depots.sql("UPDATE depot SET size = 60 WHERE code = 'B'; UPDATE depot SET size = 7 WHERE code = 'B'")
    for code, expected in (("A", [99, 50]), ("B", [7, 60, 50, 7]), ("D", [98, 50])):
        events = depots.site.ftran("history", "depot", code, "--json").json["DepotEntityHistory"]
        sizes = [float(one["Depot"]["size"]["after"]) for one in events]
        assert sizes == expected and events == sorted(events, key=lambda one: one["date"])
    depots.undo(1, "--skip-conflicts")
    assert depots.rows() == [("A", "Alpha", 1), ("B", "Beta", 7), ("C", "Gamma", 3)]


def test_a_truncate_of_partitions_with_awkward_names_is_undone(depots):
    table = '"{odd} 5%"'
    depots.sql(
        f'CREATE TABLE {table} ("a""b" int PRIMARY KEY, "{{c}}%s" json) PARTITION BY HASH ("a""b");'
        f"CREATE TABLE part PARTITION OF {table} FOR VALUES WITH (MODULUS 1, REMAINDER 0);"
        f"""INSERT INTO {table} VALUES (1, '{{"a":  1}}'), (2, NULL)"""
    )
    depots.track(f"""Odd = {{ table = '{table}', code = 'a"b' }}""")
    before = contents(depots.site)
    depots.site.request_type(
        'key = []\nfields = [{name = "n"}]\nservices = [{kind = "sql", file = "all.sql"}]',
        all=f"TRUNCATE {table}; INSERT INTO {table} SELECT n::int, '[]' FROM records",
    )
    depots.send("2", "3", head="n")
    depots.undo()
    assert contents(depots.site) == before


@pytest.mark.parametrize("atomic", ["true", "false"])
def test_a_triggers_write_to_an_untracked_table_is_refused_only_if_it_happened(depots, atomic):
    body = "INSERT INTO audit SELECT NEW.code WHERE NEW.size > 50"
    depots.sql(f"CREATE TABLE audit (code text); {trigger('AFTER UPDATE ON depot', body)}")
    depots.site.request_type(f"atomic = {atomic}\n{UPSERT}")
    depots.undo(depots.send("A,,10"))
    depots.send("A,,99")
    assert "wrote to public.audit, which is not tracked" in depots.refused(2).stderr
    depots.track('Audit = { table = "audit", code = "code" }')
    assert "public.audit, which was tracked only later" in depots.refused(2).stderr
    depots.sql("COMMENT ON TABLE audit IS 'ftran: scratch'")
    depots.undo(2)


def test_a_file_that_ran_a_function_is_refused(depots):
    (depots.site.home / "calls.py").write_text("def out(records, connection):\n    pass\n")
    service = '"depot"}, {kind = "python", function = "calls:out"}'
    depots.site.request_type('key = ["code"]' + UPSERT.replace('"depot"}', service))
    depots.send("A,,10")
    assert "may have called outside" in depots.refused().stderr


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("UPDATE ftran.file_request SET purged_at = now()", "PURGED"),
        ("DROP TRIGGER ftran_history_update ON depot", "no longer tracked"),
        ("ALTER TABLE depot DROP CONSTRAINT depot_pkey CASCADE", "has no key"),
        ("ALTER TABLE depot ADD CHECK (size > 5) NOT VALID", "depot_size_check"),
        ("ALTER TABLE depot DROP note, ADD remark text", "may be the same one"),
    ],
)
def test_a_refusal_names_its_cause(depots, statement, cause):
    depots.send("A,,10")
    depots.sql(statement)
    assert cause in depots.refused().stderr


@pytest.mark.parametrize("ending", ["", 'end_column = "is_open"\nend_value = false'])
def test_the_rows_that_a_snapshot_ended_come_back(depots, ending):
    depots.site.request_type(f'{UPSERT}[snapshot]\ntable = "depot"\nmax_missing_percent = 100\n{ending}')
    depots.send("C,,9", "D,Delta,4")
    assert depots.sql("SELECT code FROM depot WHERE is_open ORDER BY 1") == [("C",), ("D",)]
    depots.undo()
    assert depots.is_as_at_first


def test_an_old_value_is_not_cut_to_fit_a_domain(depots):
    depots.act("A,name,Al")
    depots.sql("UPDATE depot SET name = code WHERE code <> 'A'")
    depots.sql("CREATE DOMAIN short AS varchar(3); ALTER TABLE depot ALTER name TYPE short")
    assert "CANNOT_UNDO" in depots.refused().stderr


def test_the_plan_shows_rows_as_they_are_and_would_be(depots):
    depots.act("A,size,7", "B,move,E")
    assert "  depot: change code 'A': size '7.00' -> '1.00'\n" in depots.site.ftran("undo", 1).output
    examples = depots.site.ftran("undo", 1, "--json").json["examples"]
    assert [(one["action"], one["key"], one["changes"]) for one in examples if one["table"] == "depot"] == [
        ("update", {"code": "A"}, {"size": {"before": "7.00", "after": "1.00"}}),
        ("update", {"code": "E"}, {"code": {"before": "E", "after": "B"}}),
    ]
