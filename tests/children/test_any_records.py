"""Random records with children, in every format and at any size of unit."""

import os
import random

import pytest

from tests.children.payments import FORMATS, TABLES, Payment, messages, name_for, request_type, send, stored
from tests.children.payments import written as written_in

ROUNDS = int(os.environ.get("FTRAN_FUZZ", "1"))
WORDS = ['a "quoted", <b> & c', "back\\slash", "\u241e\u241f\u241b0", "né", "{}[]:"]
FAULTS = {"a number": ("BAD", "x.00"), "a rule": ("BANNED", "0.00"), "a sum": ("EXTRA", "0.01")}


def some_payments(dice):
    """And for those that must fail, the fault and the number of the child that has it."""
    payments, faults = [], {}
    for number in range(1, 31):
        parts = [dice.randrange(1, 999) for _ in range(dice.choice([0, 1, 2, 5, 40]))]
        allocations = [(f"I{number}-{child}", f"{part}.00") for child, part in enumerate(parts)]
        if parts and dice.random() < 0.4:
            fault, place = dice.choice(list(FAULTS)), dice.randint(0, len(parts))
            allocations.insert(
                place, (FAULTS[fault][0] + str(number) * (fault != "a rule"), FAULTS[fault][1])
            )
            faults[number] = fault, place + 1
        notes = dice.sample(WORDS, dice.randrange(3))
        payments.append(Payment(f"P{number:02}", f"{sum(parts) or 7}.00", allocations, notes))
    return payments, faults


@pytest.mark.parametrize("seed", range(ROUNDS))
@pytest.mark.parametrize("format", FORMATS)
def test_a_record_takes_effect_whole_or_comes_back_whole(site, tmp_path, format, seed):
    payments, faults = some_payments(random.Random(seed))
    site.sql(TABLES)
    site.configure(f"unit_records = {[1000, 11, 4, 17, 1][(FORMATS.index(format) + seed) % 5]}")
    site.request_type(request_type(format))
    done = send(site, format, "a", payments, "--threads", 1 + seed % 3)
    assert done.counts == (len(payments) - len(faults), len(faults), 0, 0)
    assert stored(site) == [one for number, one in enumerate(payments, 1) if number not in faults]

    lines, said = written_in(format, payments).splitlines(), messages(site)
    for number, (fault, child_no) in faults.items():
        if fault == "a sum":
            assert "is not the sum of allocations.part: they add up to" in said[number]
            continue
        start = next(at for at, text in enumerate(lines) if f"P{number:02}" in text)
        line = next(at for at, text in enumerate(lines, 1) if at > start and FAULTS[fault][0] in text)
        assert (
            said[number].startswith("allocations.") and f"(child {child_no}, on line {line})" in said[number]
        )

    # Under rules that allow them, the rejects give just the failed records, with all their children.
    rejects = tmp_path / name_for(format, "rejects")
    assert site.ftran("rejects", 1, "-o", rejects).exit == 0
    site.sql(
        "TRUNCATE payment, allocation, note; ALTER TABLE allocation DROP CONSTRAINT allocation_invoice_check"
    )
    site.request_type(request_type(format, rules=""))
    rejects.write_text(rejects.read_text().replace("x.00", "9.00"))
    corrected = site.ftran("correct", 1, rejects, "--rejects")
    assert corrected.exit == 0, corrected.output
    assert stored(site) == [
        one._replace(allocations=[(invoice, part.replace("x", "9")) for invoice, part in one.allocations])
        for one in (payments[number - 1] for number in faults)
    ]
