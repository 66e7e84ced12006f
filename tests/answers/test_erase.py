"""`ftran erase`: nothing of the entity is left in a dump, the rest adds up, and nothing is applied twice."""

import hashlib
import re
import zipfile
from decimal import Decimal

from ftran.features.search import index
from tests.answers import books
from tests.answers.books import dump, figures, find, reconcile, run
from tests.bbu.steward import Steward
from tests.recovery import backups

CODE = "C7001"
VALUES = (CODE, "Zelda", "zelda@", "Quux", "7001")
WATCH = """
CREATE FUNCTION watch() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    IF NEW.credit = 13 THEN
        RAISE 'is a twin of %', (SELECT name FROM customer ORDER BY code DESC LIMIT 1);
    END IF;
    RETURN NEW;
END $$;
CREATE TRIGGER watch BEFORE INSERT ON customer FOR EACH ROW EXECUTE FUNCTION watch()"""


def erase(site, *flags, code=CODE, entity="customer"):
    done = site.ftran("erase", entity, code, "--ticket", "GDPR-1", "--json", *flags)
    assert done.exit == 0, done.output
    return done.json


def left(site, values=VALUES[:-1]):
    return [line[:300] for line in dump(site).splitlines() if any(value in line for value in values)]


def upload(site, path, content, code="CUSTOMERS"):
    path.write_text(content)
    return site.ftran("upload", path, "--request-type", code)


def test_a_dump_holds_nothing_of_an_erased_entity_and_a_recovery_brings_nothing_back(site, tmp_path):
    books.set_up(site, 'receipt_path = "@SHARED_DIR/receipts"\naudit_log = true\nunit_records = 2')
    site.sql(WATCH)
    run(site, "CUSTOMERS", "C1,Ann,ann@x,1", "C7000,Zelda Z,zelda@x,5")
    site.sql("UPDATE customer SET code = %s WHERE code = 'C7000'", CODE)
    before_dump = backups.dump(site)
    upload(site, tmp_path / "up.csv", books.csv("CUSTOMERS", f"{CODE},Zelda Y,zelda@y,6", "C2,Bob,bob@x,2"))
    upload(site, tmp_path / "wrong.csv", f"id\n{CODE} Zelda\n")
    upload(site, tmp_path / "other.csv", "id\nC2\n")
    log = ("--error-log-path", "@SHARED_DIR/log")
    failing = (
        f"{CODE},Zelda X,zelda@y,-1",
        "C3,Cy,cy@x,13",
        f"x,{CODE},Zelda,W,1",
        "7001x,Zelda V,zelda@v,1",
    )
    run(site, "CUSTOMERS", *failing, flags=log)
    (tmp_path / "fix.csv").write_text(books.csv("CUSTOMERS", f"{CODE},Zelda V,zelda@v,1"))
    assert site.ftran("correct", 5, tmp_path / "fix.csv", "--rejects", "--record", 4).exit == 0
    paid = f"P1,{CODE},10.25,Quux one"
    run(site, "PAYMENTS", paid, "P2,C1,20,", f"P3,{CODE},3000,Quux two", "P4,C1,4000,", flags=log)
    site.ftran("mark", 7, "--from", "ERROR", "--to", "IGNORE", "--record", 4, "--reason", "Zelda Y says so")
    site.request_type("guards = { approval = true }" + books.PAYMENTS, "PAYMENTS")
    run(site, "PAYMENTS", "P5,C1,50,", f"P6,{CODE},60,Quux three", "P7,C2,70,")

    fix = "INSERT INTO ftran.row_fix (file_id, actor, record_no, cells, errors) VALUES (5, %s, %s, %s, %s)"
    site.sql(fix, "ann", 1, '{"1": "Zelda Q"}', None)
    site.sql(fix, "ann", 2, f'{{"0": "{CODE}", "1": "Zelda R"}}', None)
    site.sql(fix, "bob", 2, "{}", '[{"detail": "is a twin of Zelda Y"}]')

    plan = erase(site)
    assert plan["live_rows"] == {"customer": 1} and not plan["erased"] and plan["codes"] == [CODE, "C7000"]
    site.sql("DELETE FROM payment WHERE payer = %s", CODE)
    site.sql("DELETE FROM customer WHERE code = %s", CODE)
    assert all(left(site, [value]) for value in VALUES)
    done = erase(site, "--yes")
    assert left(site) == [] and left(site, ["C7000", "7001x"]) == [] and done["complete"]
    assert done["removed"] == {
        "history_events": 5,
        "records": 9,
        "given_up": 4,
        "files": 6,
        "originals": 2,
        "exports": 0,
        "mentions": 0,
    }
    kinds = {(one["file_id"], one["kind"]) for one in done["copies"]}
    assert {(1, "archived"), (2, "sealed in the journal"), (7, "receipt"), (8, "in its folder")} <= kinds
    assert not any("Zelda" in path.read_text() for path in site.shared.glob("log/*"))
    assert site.sql("SELECT ticket, entity FROM ftran.erasure") == [("GDPR-1", "customer")]
    assert site.sql("SELECT file_id FROM ftran.file_request_original") == [(4,)]
    assert left(site, ["Bob"]) and find(site, CODE) == [] and find(site, "P2") == [(7, 2, "PROCESSED")]
    assert index.look_up(site.db, [CODE]) == {} and not left(
        site, [hashlib.sha256(CODE.encode()).hexdigest()]
    )
    assert [row["sums"]["credit"] for row in reconcile(site, "--sum", "credit") if "credit" in row["sums"]][
        -1
    ] is None
    sums = {"applied": Decimal("30.25"), "skipped": 7060, "waiting": 120}
    assert figures(site, "amount") == sums
    assert "0 records" in site.ftran("mark", 7, "--from", "IGNORE", "--to", "RETRY", "--record", 3).stdout
    assert "erased" in site.ftran("undo", 2, "--yes").stderr
    assert "erased" in site.ftran("download", 2, "-o", tmp_path / "again.csv").stderr
    erased, marks = reconcile(site), site.ftran("marks", 7, "--json").lines

    backups.restore(site, before_dump)
    assert "erasure" in site.ftran("recover").output
    recovered = site.ftran("recover", "--yes")
    assert recovered.exit == 0 and "ticket GDPR-1 is back in customer" in recovered.output, recovered.output
    site.sql("DELETE FROM payment WHERE payer = %s", CODE)
    site.sql("ALTER TABLE customer DISABLE TRIGGER USER")
    site.sql("DELETE FROM customer WHERE code = %s", CODE)
    assert left(site) == [] and reconcile(site) == erased
    assert [one["records"] for one in site.ftran("marks", 7, "--json").lines] == [
        one["records"] for one in marks
    ]

    site.request_type(books.PAYMENTS.replace(', references = "customer.code"', ""), "PAYMENTS")
    site.sql("UPDATE ftran.file_request SET actor = 'sender' WHERE file_id = 8")
    assert "The data has moved" in site.ftran("approve", 8).output
    assert (approved := site.ftran("approve", 8)).exit == 0, approved.output
    assert figures(site, "amount") == {"applied": Decimal("150.25"), "skipped": 7060}
    assert run(site, "PAYMENTS", paid, "P8,C1,8,").counts == (1, 0, 1, 0)
    site.ftran("purge", "--older-than", 0)
    assert figures(site, "amount") == {"applied": Decimal("158.25"), "skipped": Decimal("7070.25")}
    assert find(site, "P2") == [(7, 2, "PROCESSED")] and find(site, "P1") == []


def test_an_erased_record_without_an_id_is_not_applied_again_by_a_correction_or_a_new_file(site, tmp_path):
    books.set_up(site, payments=books.PAYMENTS.replace('record_id = ["ref"]\nkey = ["payer"]', ""))
    run(site, "CUSTOMERS", "C1,Ann,a@x,1", f"{CODE},Zelda,z@x,1")
    lines = (f"P1,{CODE},1,", "P2,C1,2,", "P3,C1,x,")
    run(site, "PAYMENTS", *lines)
    erase(site, "--yes")
    (tmp_path / "one.csv").write_text(books.csv("PAYMENTS", lines[0]))
    assert "NEEDS_CHOICE" in site.ftran("correct", 2, tmp_path / "one.csv").output
    (tmp_path / "whole.csv").write_text(books.csv("PAYMENTS", *lines[:2], "P3,C1,3,"))
    assert site.ftran("correct", 2, tmp_path / "whole.csv", "--json").counts == (1, 0, 2, 0)
    assert "OVERLAP" in run(site, "PAYMENTS", *lines[:2]).output
    assert site.sql("SELECT count(*) FROM payment") == [(3,)]

    site.ftran("decline", site.sql("SELECT max(file_id) FROM ftran.file_request")[0][0])
    site.request_type(books.PAYMENTS, "PAYMENTS")
    assert run(site, "PAYMENTS", lines[0], lines[0], f"P4,{CODE},1,").counts == (1, 0, 2, 0)
    site.ftran("purge", "--older-than", 0)
    assert run(site, "PAYMENTS", lines[0], "P5,C1,5,").counts == (1, 0, 1, 0)


def test_a_field_that_merely_has_the_same_value_stays_until_it_is_named(site):
    books.set_up(site, payments=books.PAYMENTS.replace(', references = "customer.code"', ""))
    run(site, "PAYMENTS", f"P1,{CODE},1,Quux", f"P2,C1,2,{CODE}")
    done = erase(site, "--yes")
    assert done["removed"]["records"] == 0
    assert [(one["field"], one["records"]) for one in done["other_fields"]] == [("memo", 1), ("payer", 1)]
    asked = site.ftran("erase", "customer", CODE, "--ticket", "T")
    assert "add --field PAYMENTS.payer" in asked.stdout and asked.exit == 1
    assert erase(site, "--yes", "--field", "PAYMENTS.payer")["removed"]["records"] == 1
    assert [one["fields"]["ref"] for one in site.records()] == [None, "P2"]
    assert (
        "Did you mean payer?"
        in site.ftran("erase", "customer", CODE, "--ticket", "T", "--field", "payor").stderr
    )
    assert "holds nothing" in site.ftran("erase", "customer", "c7001", "--ticket", "T").stdout
    assert "needs the ticket" in site.ftran("erase", "customer", CODE, "--ticket", " ", "--yes").stderr
    assert "UNKNOWN_ENTITY" in site.ftran("erase", "client", CODE, "--ticket", "T", "--yes").stderr


def test_its_code_inside_a_text_is_listed_until_it_is_cleared(site):
    books.set_up(site)
    run(site, "CUSTOMERS", f"C1,Ann (wife of {CODE}),ann@x,1", f"{CODE}2,Bob,bob@x,1")
    lines = (f"P1,C1,1,for {CODE}.,", f"P2,C1,2,,{CODE}", f"P3,{CODE}2,3,{CODE}2,")
    site.drop(f"of {CODE}.csv", books.csv("PAYMENTS", *lines).replace("memo", "memo,unused"))
    assert site.run(code="PAYMENTS").counts == (3, 0, 0, 0)
    said = site.ftran("erase", "customer", CODE, "--ticket", "T", "--yes").stdout
    assert "Partly erased" in said and "ftran.file_request.file_name" in said
    places = re.findall(r"--field '?(\S+?)'?\.$", said, re.MULTILINE)
    assert places == [
        f"{one}:text" for one in ("CUSTOMERS.name", "PAYMENTS.*", "PAYMENTS.memo", "public.customer.name")
    ]
    done = erase(site, "--yes", *(word for one in places for word in ("--field", one)))
    assert (done["removed"]["records"], done["removed"]["mentions"], done["complete"]) == (3, 1, False)
    assert done["other_fields"] == done["other_columns"] == [] and find(site, "P3")
    assert "Ann (wife of [erased])" in site.ftran("history", "customer", "C1").stdout
    assert done["elsewhere"].keys() >= {"file_request.file_name"}


def test_its_groups_its_addenda_and_the_records_that_look_it_up_go_too(site, tmp_path):
    books.set_up(site)
    site.sql("INSERT INTO customer VALUES ('C1', 'Ann', 'ann@x'), (%s, 'Zelda', 'zelda@x')", CODE)
    site.request_type("""
        file = { column_names = false, record_tag = "D" }
        addenda = [{ tag = "A", values = { memo = 2 } }]
        fields = [{ name = "ref", source = 2 }, { name = "amount", source = 3 },
                  { name = "payer", references = "customer.code" }]
        services = [{ kind = "insert", table = "payment" }]
        [[groups]]
        name = "statement"
        header = { tag = "H", values = { payer = 2, holder = 3 } }
        footer = { tag = "F", count = 2 }""")
    site.drop(
        "a.csv", f"H,{CODE},Zelda\nD,P1,1\nA,Quux\nF,1\nH,C1,Ann\nD,P2,x\nA,rent\nF,1\nH,{CODE},Zelda\nF,0\n"
    )
    assert site.run().counts == (1, 1, 0, 0)
    site.request_type(
        """
        fields = [{ name = "email" }, { name = "amount" }, { name = "memo" },
            { name = "code", lookup = { table = "customer", match = { email = "email" }, take = "code" } }]
        [[services]]
        kind = "insert"
        table = "payment"
        columns = { payer = "code", amount = "amount" }""",
        "L",
    )
    site.drop("b.csv", "email,amount,memo\nzelda@x,1,Quux\nzelda@x,x,Quux\nann@x,2,\n")
    assert site.run(code="L").counts == (2, 1, 0, 0)
    site.sql("DELETE FROM payment; DELETE FROM customer WHERE name = 'Zelda'")
    assert erase(site, "--yes")["removed"]["records"] == 3
    assert left(site) == []
    site.ftran("rejects", 1, "-o", tmp_path / "rejects.csv")
    assert (tmp_path / "rejects.csv").read_text() == "H,C1,Ann\nD,P2,x\nA,rent\nF,1\n"


def test_a_child_is_found_and_takes_its_record_and_its_line_with_it(site):
    books.set_up(site)
    site.sql("INSERT INTO customer VALUES ('C1'), (%s)", CODE)
    site.request_type("""
        file = { column_names = false, record_tag = "D" }
        fields = [{ name = "ref", source = 2 }]
        services = [{ kind = "insert", table = "payment", each = "parts" }]
        [[children]]
        name = "parts"
        tag = "P"
        fields = [{ name = "payer", source = 2, references = "customer.code" }, { name = "memo", source = 3 }]
        """)
    site.drop("a.csv", f"D,P1\nP,C1,rent\nD,P2\nP,C1,rent\nP,{CODE},Quux\n")
    assert site.run().counts == (2, 0, 0, 0)
    assert find(site, "Quux", "--field", "parts.memo") == [(1, 2, "PROCESSED")]
    site.sql("DELETE FROM payment; DELETE FROM customer WHERE code <> 'C1'")
    assert erase(site, "--yes")["removed"]["records"] == 1
    assert left(site) == [] and left(site, ["rent"]) and site.statuses() == ["PROCESSED"] * 2


def test_a_zip_that_was_uploaded_an_export_and_what_an_undo_left_lose_it_too(site, tmp_path):
    export = (
        'layout = "CUSTOMERS"\nquery = "all.sql"\npath = "@SHARED_DIR/log"\nfile_name = "C{sequence}.csv"'
    )
    site.request_type('members = [{ name = "c%", request_type = "CUSTOMERS" }]', "ZIP", all="TABLE customer")
    books.set_up(site, rest=f"[exports.all]\n{export}")
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("c.csv", books.csv("CUSTOMERS", f"{CODE},Zelda,zelda@x,1", "C1,Ann,ann@x,1"))
    assert site.ftran("upload", tmp_path / "a.zip", "--request-type", "ZIP").exit == 0
    assert (sent := site.ftran("export", "all")).exit == 0, sent.output
    site.sql("UPDATE customer SET credit = 2 WHERE code = %s", CODE)
    assert site.ftran("undo", 2, "--yes", "--skip-conflicts").exit == 0
    site.sql("DELETE FROM customer")
    done = erase(site, "--yes")
    assert [one["kind"] for one in done["copies"]] == ["sealed in the journal", "exported"]
    assert left(site) == [] and site.sql("TABLE ftran.export_chunk") == []
    assert figures(site, code="CUSTOMERS") == {"applied": 1, "undone": 1}
    assert [(row["files"], row["refused"]) for row in reconcile(site)] == [(1, 0), (1, 0)]


def test_a_number_that_others_have_by_chance_and_a_code_that_another_took_over_stay(site):
    site.sql("CREATE TABLE client (id serial PRIMARY KEY, name text); CREATE TABLE sale (id integer)")
    clients = (
        'fields = [{ name = "row" }, { name = "name" }]\n[[services]]\nkind = "insert"\ntable = "client"'
    )
    site.request_type(clients + '\ncolumns = { name = "name" }')
    sales = 'key = []\nfields = [{ name = "id" }]\nservices = [{ kind = "sql", file = "sale.sql" }]'
    site.request_type(sales, "S", sale="INSERT INTO sale SELECT records.id::int FROM records, client LIMIT 1")
    site.configure("", '[entities.client.sections]\nClient = { table = "client", code = "id" }')
    site.ftran("db", "migrate")
    for name, text, code in (
        ("a", "row,name\n1,Zelda", "T"),
        ("b", "row,name\n1,Ann", "T"),
        ("c", "id\n1", "S"),
    ):
        site.drop(f"{name}.csv", text + "\n")
        assert (done := site.run(code=code)).exit == 0, done.output
    plan = erase(site, code="1", entity="client")
    assert plan["removed"]["records"] == 1
    assert [one["field"] for one in plan["other_fields"]] == ["id", "row"]
    site.sql("UPDATE client SET id = 9 WHERE id = 1; UPDATE client SET id = 1 WHERE id = 2")
    assert erase(site, code="9", entity="client")["codes"] == ["9"]


def test_a_customer_of_the_bbu_pack_leaves_nothing_and_its_contacts_keep_their_history(site):
    bbu, code = Steward(site), "CUST001"
    rows = {
        "BLK_UPDATE_FACILITY": [f"FAC9,Yard,NL,Delft,,,,,,,,,A,{code},LINK"],
        "BLK_UPDATE_NAME_ADDRESS": [f"{code},Zelda Ltd,DK,Quuxby", f"{code},Zelda Ltd,XX,Quuxby"],
        "BLK_CUST_TAXNUM_REFNUM": [
            f"{code},REF,DUNS,987654321,,CHANGE",
            "CUST003,REF,DUNS,000000003,,CHANGE",
        ],
        "BLK_UPDATE_CUST_STATUS": [f"{code},S,Quux", f"{code.lower()},S,Quux"],
        "BLK_CUST_CONTACT": [f"CONT001,,,,,,,,,,{code},DELINK"] * 2,
        "BLK_Contact_Life_Cycle_Status": ["CONT001,S,Away"],
        "BLK_CUST_SEG": [f"{code},VALUE,LARGE,ASSIGN"],
        "BLK_CUST_CBU": [f"{code},MAIN,DK02,SALES,2024-12-31"],
        "BLK_CUST_RELATIONSHIP": [
            "CUST002,CUST003,BRANCH,2021-01-01",
            f"CUST003,{code},AGENT,2021-01-01",
            f"CUST004,{code},AGENT,2021-01-01",
        ],
    }
    for name, lines in rows.items():
        bbu.send(name, [line.split(",") for line in lines])
    reason = "CUST003 has no number to CHANGE"
    site.ftran("mark", 3, "--from", "ERROR", "--to", "IGNORE", "--reason", reason)
    links = "SELECT conrelid::regclass::text FROM pg_constraint WHERE confrelid = 'mdm.customer'::regclass"
    for table in (*(one for (one,) in site.sql(links)), "mdm.customer"):
        site.sql(f"DELETE FROM {table} AS t WHERE strpos(t::text, '{code}') > 0")
    done = erase(site, "--yes", code=code)
    assert done["other_fields"] == [] and done["removed"]["mentions"] == 4
    assert left(site, [code, "Zelda", "Quux", "987654321", "Example Holdings", "DK00000000"]) == []
    assert "[erased]" in site.ftran("history", "contact", "CONT001").stdout
    assert [one["reason"] for one in site.ftran("marks", 3, "--json").lines] == [reason]
