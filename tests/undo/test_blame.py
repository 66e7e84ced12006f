import re


def blamed(depots, code):
    lines = depots.site.ftran("blame", "depot", code, "--json").lines
    return {(*one["key"].values(), one["attribute"]): one for one in lines}


def test_each_attribute_names_what_last_set_it(depots):
    depots.send("B,,7", "D,Delta,4")
    depots.undo(depots.send("D,,5"))
    depots.sql("UPDATE depot SET note = 'by hand' WHERE code = 'D'")
    found = blamed(depots, "D")
    facts = ("value", "file_name", "record_no", "undoes_file_id")
    assert [tuple(found["D", name][fact] for fact in facts) for name in ("name", "size", "note")] == [
        ("Delta", "1.csv", 2, None),
        ("4.00", None, None, 2),
        ("by hand", None, None, None),
    ]
    assert found["D", "note"]["actor"] == "tester"
    assert "the undo of file 2" in depots.site.ftran("blame", "depot", "D").stdout


def test_blame_follows_a_changed_code_and_shows_a_deleted_row(depots):
    depots.send("A,,7")
    depots.act("A,move,Z", "Z,unlink,x")
    found = blamed(depots, "Z")
    assert (found["Z", "size"]["file_id"], found["Z", "code"]["file_id"]) == (1, 2)
    assert found["Z", "x", "client"]["action"] == "delete"
    assert blamed(depots, "A") == {}


def test_a_change_that_history_missed_is_blamed_on_nobody(depots):
    depots.send("A,Apex,7")
    depots.sql("ALTER TABLE depot DISABLE TRIGGER USER; UPDATE depot SET size = 8 WHERE code = 'A'")
    assert blamed(depots, "A").keys() == {("A", "name")}
    assert re.search(r"size +8.00 +not in history", depots.site.ftran("blame", "depot", "A").stdout)
    depots.sql("DELETE FROM link; DELETE FROM depot")
    assert not any(key == ("A", "name") for key in blamed(depots, "A"))


def test_the_old_system_is_blamed_only_for_values_that_are_still_current(depots):
    ((name,),) = depots.sql("SELECT name FROM depot WHERE code = 'A'")
    depots.sql(f"""
        INSERT INTO ftran.history_migrated
        SELECT gen_random_uuid(), at, at, 9, 1, 'OLD', 'depot', 'Depot', 'A', actor, '{{ROW}}', '{{1}}',
               '{{name,size,city}}', before, after
          FROM (VALUES ('2001-01-01'::date, 'first', NULL, ARRAY['a', '77', 'x']),
                       ('2002-01-01', 'second', ARRAY['a', '77', 'x'], ARRAY['{name}', '77', 'x']))
               AS old (at, actor, before, after)""")
    found = {key: (one["value"], one["actor"], one["migrated"]) for key, one in blamed(depots, "A").items()}
    assert found == {("A", "name"): (name, "second", True)}
    ((size,),) = depots.sql("SELECT size::text FROM depot WHERE code = 'A'")
    assert re.search(rf"size +{size} +not in history", depots.site.ftran("blame", "depot", "A").stdout)
