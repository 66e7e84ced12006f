"""What ftran's own files leave in the history, and the command that shows it."""

from datetime import date, timedelta

FIELDS = 'fields = [{ name = "code" }, { name = "name" }, { name = "client" }]\n'
UPSERT = '[[services]]\nkind = "upsert"\ntable = "depot"\n'
LINK = '[[services]]\nkind = "insert"\ntable = "link"\nwhen = "client IS NOT NULL"\n'
SCRIPT = '[[services]]\nkind = "sql"\nfile = "apply.sql"\nhandles_order = true\n'


def run(tracked, toml, rows, *flags, **scripts):
    tracked.site.request_type('key = ["code"]\n' + FIELDS + toml, **scripts)
    tracked.site.drop("a.csv", "code,name,client\n" + rows)
    return tracked.site.run(*flags).counts


def records(tracked, code, entity="depot"):
    return [(event.section, event.record_no) for event in tracked.events(code, entity)]


def test_each_row_names_its_file_record_and_actor(tracked):
    tracked.sql("ALTER TABLE link ADD CHECK (client <> 'bad')")
    assert run(tracked, UPSERT + LINK, "B,1,\nA,1,C1\nB,2,C1\nA,2,bad\nA,3,\nD,1,\n") == (5, 1, 0, 0)
    assert records(tracked, "A") == [("Depot", 2), ("Clients", 2), ("Depot", 5)]
    assert records(tracked, "B") == [("Depot", 1), ("Depot", 3), ("Clients", 3)]
    ((actor,),) = tracked.sql("SELECT actor FROM ftran.file_request")
    assert {(event.file_id, event.actor) for event in tracked.events("A")} == {(1, actor)}


def test_a_scripts_row_names_its_record_only_where_just_one_fits(tracked):
    script = (
        "INSERT INTO depot SELECT code, max(name) FROM records GROUP BY code;"
        "INSERT INTO link SELECT code, client FROM records"
    )
    assert run(tracked, SCRIPT, "A,1,C1\nA,2,C2\nB,1,C1\n", apply=script) == (3, 0, 0, 0)
    assert records(tracked, "A") == [("Depot", None), ("Clients", 1), ("Clients", 2)]
    assert records(tracked, "B") == [("Depot", 3), ("Clients", 3)]


def test_a_script_can_say_which_records_it_writes_for(tracked):
    script = (
        "SELECT set_config('ftran.only_records', '{2,3}', true); INSERT INTO depot VALUES ('A'), ('B');"
        "SELECT set_config('ftran.only_records', '{1}', true); INSERT INTO depot VALUES ('Z')"
    )
    assert run(tracked, SCRIPT, "A,1,\nA,2,\nB,1,\n", apply=script) == (3, 0, 0, 0)
    assert [records(tracked, code) for code in "ABZ"] == [[("Depot", 2)], [("Depot", 3)], [("Depot", 1)]]


def test_a_script_that_writes_row_by_row_is_kept_whole_with_a_bounded_search(tracked):
    script = (
        "DO $$ DECLARE one record; BEGIN FOR one IN SELECT * FROM records ORDER BY record_no LIMIT 600 LOOP"
        " INSERT INTO depot VALUES (one.code); END LOOP; END $$"
    )
    run(tracked, SCRIPT, "".join(f"{n},,\n" for n in range(1, 5002)), "--threads", 1, apply=script)
    kept = "SELECT count(*), count(record_no), bool_and(record_no = code::int) FROM ftran.history_row"
    assert tracked.sql(kept) == [(600, 500, True)]


def test_a_python_services_row_names_its_file_but_no_record(tracked):
    (tracked.site.home / "writer.py").write_text(
        "def add(records, connection):\n    connection.execute(\"INSERT INTO depot VALUES ('A')\")\n"
    )
    assert run(tracked, '[[services]]\nkind = "python"\nfunction = "writer:add"', "A,1,\n") == (1, 0, 0, 0)
    assert [(event.file_id, event.record_no) for event in tracked.events("A")] == [(1, None)]


def test_the_command_shows_before_and_after_within_the_days(tracked):
    run(tracked, UPSERT, "A,old,\nA,new\x1b,\n")
    ftran, today = tracked.site.ftran, date.today()
    events = ftran("history", "depot", "A", "--json").json["DepotEntityHistory"]
    assert events[1]["Depot"] == {"name": {"before": "old", "after": "new\x1b"}}
    assert (events[1]["file_id"], events[1]["record_no"]) == (1, 2)
    shown = ftran("history", "Depot", "A", "--from", today - timedelta(1), "--to", "9999-12-31").stdout
    assert "file 1, line 3" in shown
    assert ftran("blame", "depot", "A").stdout.split()[-1] in ("2", "3")
    assert "old     new\\x1b" in shown
    assert "no history" in ftran("history", "depot", "A", "--from", today + timedelta(1)).stdout
    assert "no history" in ftran("history", "depot", "A", "--to", "0001-01-01").stdout
    unknown = ftran("history", "depto", "A")
    assert (unknown.exit, "Did you mean depot?" in unknown.stderr) == (1, True)
