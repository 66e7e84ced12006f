import json
import random

from ftran.secrecy import causes, own_words


def test_a_message_is_cut_alike_in_python_and_in_the_database(site):
    known = own_words.of_source("SELECT 'account ' || account || ' is closed, at most 1 allowed (é)'")
    cases = {
        "account A 17/2 is closed.": "account … is closed.",
        "Annabel, 王": None,
        "at most 2 allowed": "at most … allowed",
    }
    assert {said: own_words.cut(said, known, keeps_row_numbers=False) for said in cases} == cases
    errors = json.dumps([{"code": "SERVICE_REFUSED", "message": "was refused", "detail": "Annabel"}])
    ((cause,),) = causes.of_records([errors], causes.Quoting(True, True, False, vocabulary=known))
    assert cause["sentence"] == "was refused"

    rng = random.Random(1)
    parts = [*sorted(known), "Ann", "王", "12345", "123456", "\\", "%", "…", *" \t\r\n.,;:!?()\"'/=   "]
    messages = [*cases, *("".join(rng.choices(parts, k=rng.randrange(9))) for _ in range(1000))]
    assert site.ftran("db", "migrate").exit == 0
    for keeps in (False, True):
        query = "SELECT ftran.in_own_words(unnest(%s::text[]), %s::jsonb, %s)"
        found = [told for (told,) in site.sql(query, messages, json.dumps(dict.fromkeys(known)), keeps)]
        assert found == [own_words.cut(said, known, keeps_row_numbers=keeps) for said in messages]
