"""Judges each step of a history by the promises, from what was sent and what people decided.

It reads each record's status, checks that against the table, and asks whether the rules allow it.
"""

import math
from collections import Counter, defaultdict

from tests.once.histories import WAITING

_MANY = 10


class Oracle:
    def __init__(self, history):
        self._history, self._mode = history, history.setup.mode
        self._before, self._now = {}, {}
        """The records by their places, before and after the step."""
        self._effects = []
        """The places of the records that took effect, in the order in which they did."""
        self._copies = {}
        """For a file approved with --new: the places of the records that it repeated as it started."""
        self._turns = {}
        """By file: when it first began, or was given up."""
        self._downloads = 0
        self.tally = Counter()

    def check(self):
        history = self._history
        self._now = {record.place: record for record in history.records()}
        for file_id, file in history.files.items():
            if turn := file.facts["start_tick"] or file.facts["end_tick"]:
                self._turns.setdefault(file_id, turn)
        for file in sorted(history.files.values(), key=lambda file: file.facts["last_applied_tick"] or 0):
            self._check_file(file)
            for record in file.records:
                old = self._before.get(record.place)
                if (record.status, record.replaced_by) != (
                    (old.status, old.replaced_by) if old else ("PENDING", None)
                ):
                    assert not old or old.status not in ("PROCESSED", "SKIPPED"), f"{record.place} was final"
                    self.tally[record.code if record.status in ("ERROR", "SKIPPED") else record.status] += 1
                    self._check_change(record)
        self._check_table()
        self._check_books()
        self._check_downloads()
        self._before = self._now

    def check_end(self):
        """After `mend`."""
        for file in self._history.files.values():
            assert file.facts["closed_at"] and not file.facts["pending"], f"file {file.file_id} never ends"
        if self._mode == "ids":
            applied = {ref for (ref,) in self._history.site.sql("SELECT ref FROM entry")}
            lost = {record.row.ref for record in self._now.values()} - applied
            assert not lost, f"{lost} cannot be applied"

    # Files

    def _check_file(self, file):
        facts = file.facts
        if facts["total"]:
            assert facts["corrects_file_id"] == file.sent.corrects, (
                f"file {file.file_id} is of the wrong kind"
            )
        old = self._before.get((file.file_id, 1))
        if not facts["start_tick"] or (old and old.file.facts["start_tick"]):
            return
        approvals = self._history.approvals[file.file_id]
        earlier = [other for other in self._history.files.values() if self._is_before(other, file)]
        if self._mode == "adds":
            others = [other for other in earlier if not self._are_related(other, file)]
            values = {record.row for record in file.records}
            copies = [[one for one in self._stood(other) if one.row in values] for other in others]
            if approvals.get("OVERLAP") == ["--new"]:
                self._copies[file.file_id] = {one.place for some in copies for one in some}
            for other, some in zip(others, copies, strict=True):
                is_repeat = self._is_largely(len(some), file, other)
                assert not is_repeat or "OVERLAP" in approvals, f"file {file.file_id} repeats {other.file_id}"
        if self._history.setup.sequenced and not file.sent.corrects:
            for other in earlier:
                is_late = not other.sent.corrects and other.sent.sequence > file.sent.sequence
                assert not (is_late and self._stood(other)) or "LATE_FILE" in approvals, (
                    f"{file.file_id} is late"
                )

    def _is_before(self, other, file):
        old = self._before.get((other.file_id, 1))
        has_started = old and old.file.facts["start_tick"]
        return other is not file and (
            has_started or 0 < (other.facts["start_tick"] or 0) < file.facts["start_tick"]
        )

    def _stood(self, file):
        """Its records that were applied or waiting all through the step."""
        return [
            record
            for record in file.records
            if all(self._is_applied(one) or one.status in WAITING for one in self._either(record))
        ]

    def _is_largely(self, shared, file, other):
        halves = [2 * shared >= len(one.records) for one in (file, other)]
        standing = [one for one in other.records if self._is_applied(one) or one.status in WAITING]
        has_failed = any(all(one.status == "ERROR" for one in self._either(r)) for r in other.records)
        return shared and (
            all(halves) or (any(halves) and shared >= _MANY) or (has_failed and shared == len(standing))
        )

    # Records

    def _check_change(self, record):
        match record.status:
            case "PROCESSED":
                self._check_applied(record)
                self._effects.append(record.place)
            case "SKIPPED":
                assert self._may_be_skipped(record), f"{record.place} is lost: nothing stands for it"
            case "IGNORE" if record.replaced_by:
                heir = self._now[record.replaced_by]
                is_keyed = self._mode == "sets" or self._history.setup.key == "account"
                is_tied = heir.row.ref == record.row.ref or (
                    is_keyed and heir.row.account == record.row.account
                )
                assert is_tied, f"{record.place} is lost to {heir.place}"
            case "IGNORE":
                is_left = record.file.facts["state"] in ("CANCELLED", "DECLINED", "UNDONE")
                is_left |= any(
                    other.facts["kind"] == "whole" and self._are_related(other, record.file)
                    for other in self._history.files.values()
                )
                was_left = (old := self._before.get(record.place)) and old.replaced_by
                assert is_left or was_left or record.place in self._history.ignored, f"{record.place} is lost"
            case "ERROR" if not ((old := self._before.get(record.place)) and old.replaced_by):
                assert self._may_fail(record), f"{record.place} has no reason to fail with {record.code}"

    def _check_applied(self, record):
        place, is_forced = record.place, record.place in self._history.forced
        assert self._is_sound(record.row), f"{place} should have failed"
        for twin in self._twins(record):
            if self._is_applied(twin) and twin.place in self._effects:
                assert is_forced and twin.file.facts["undone_at"], f"{place} repeats {twin.place}"
            assert is_forced or twin.place not in self._history.ignored, (
                f"{place} was given up as {twin.place}"
            )
        for copy in map(self._now.get, self._copies.get(record.file.file_id, ())):
            is_repeat = copy.row == record.row and self._is_applied(copy) and copy.place in self._effects
            assert not is_repeat or (is_forced and copy.file.facts["undone_at"]), f"{place} is not new"
        if self._mode == "sets" and not is_forced:
            rivals = [one for one in self._standing_effects() if one.row.account == record.row.account]
            newest = max(reversed(rivals), key=self._rank, default=record)
            is_older = self._rank(newest) > self._rank(record) and newest.row != record.row
            assert not is_older, f"{place} overwrites {newest.place}"

    def _may_be_skipped(self, record):
        is_new_only = self._history.first_of(record.file).file_id in self._copies
        twins = (
            self._now.values() if is_new_only or record.file.file_id in self._copies else self._twins(record)
        )
        # With --new, a person has said that a correction's record came again, with a cell changed.
        has_come_again = record.file.sent.corrects and record.file.file_id in self._copies
        return any(
            (one.row.ref == record.row.ref if has_come_again else one.row == record.row)
            and (self._is_applied(one) or one.status in WAITING)
            for twin in twins
            if twin is not record
            for one in self._either(twin)
        )

    def _may_fail(self, record):
        twins, history = self._twins(record), self._history
        match record.code:
            case "ROLLED_BACK":
                return history.setup.atomic
            case "ID_REUSED" | "ALREADY_CORRECTED":
                # An atomic file had applied its earlier records when it came to this one.
                return any(
                    self._is_applied(twin) or (history.setup.atomic and twin.file is record.file)
                    for twin in twins
                    if twin.row != record.row
                )
            case "GIVEN_UP":
                return any(twin.place in history.ignored for twin in twins)
            case "PARTLY_UNDONE":
                twins = [*twins, *map(self._now.get, self._copies.get(record.file.file_id, ()))]
                return any(twin.place in history.edited and twin.file.facts["undone_at"] for twin in twins)
            case "SUPERSEDED":
                later = [one for one in self._now.values() if self._rank(one) > self._rank(record)]
                return any(
                    one.file.facts["purged_at"]
                    or (one.row.account == record.row.account and one.row != record.row)
                    for one in later
                    if one.file.facts["purged_at"] or self._is_applied(one) or one.file is record.file
                )
        return not self._is_sound(record.row)

    def _twins(self, record):
        """The others that stand for the same thing: by its id, or as corrections of one record."""
        return [
            other
            for other in self._now.values()
            if other.row.ref == record.row.ref
            and other is not record
            and (self._mode == "ids" or self._are_related(other.file, record.file))
        ]

    def _are_related(self, one, other):
        return self._history.first_of(one) is self._history.first_of(other)

    def _rank(self, record):
        """Where its original stood."""
        first = self._history.first_of(record.file)
        turn = self._turns.get(first.file_id, math.inf)
        return turn, [row.ref for row in first.sent.rows].index(record.row.ref)

    def _either(self, record):
        """As it is, and as it was before the step."""
        return [record, *filter(None, [self._before.get(record.place)])]

    def _is_sound(self, row):
        return not row.typo and row.branch in self._history.branches

    def _is_applied(self, record):
        is_undone = record.file.facts["undone_at"] and record.place not in self._history.edited
        return record.status == "PROCESSED" and not is_undone

    def _standing_effects(self):
        return [record for record in map(self._now.get, self._effects) if self._is_applied(record)]

    # The table, the counts and the logs

    def _check_table(self):
        rows = [record.row for record in self._standing_effects()]
        rows = {row.account: row for row in rows}.values() if self._mode == "sets" else rows
        found = Counter(self._history.site.sql("SELECT ref, account, amount, branch FROM entry"))
        expected = Counter(row.values for row in rows)
        assert found == expected, f"the table has {found - expected}, and lacks {expected - found}"

    def _check_books(self):
        site = self._history.site
        in_units = dict(site.sql("SELECT file_id, sum(record_count) FROM ftran.work_unit GROUP BY 1"))
        in_rows = dict(site.sql("SELECT file_id, count(*) FROM ftran.file_request_detail GROUP BY 1"))
        # Each change leaves one status and enters another, so only the last one is left over.
        balances = defaultdict(lambda: Counter(PENDING=1))
        for *place, left, entered in site.sql(
            "SELECT file_id, record_no, from_status, to_status FROM ftran.file_request_audit"
        ):
            balances[tuple(place)].subtract([left])
            balances[tuple(place)].update([entered])
        for file_id, file in self._history.files.items():
            of = Counter(record.status for record in file.records)
            counts = [of["PROCESSED"], of["ERROR"], of["SKIPPED"] + of["IGNORE"], of["PENDING"] + of["RETRY"]]
            assert [file.facts[name] for name in ("processed", "failed", "skipped", "pending")] == counts, (
                file_id
            )
            if file.facts["purged_at"]:
                continue
            assert file.facts["total"] in (0, len(file.sent.rows))
            assert in_rows.get(file_id, 0) == sum(record.has_row for record in file.records)
            assert in_rows.get(file_id, 0) + in_units.get(file_id, 0) == file.facts["total"]
            for record in file.records:
                assert balances[record.place] == Counter([record.status]), f"the audit of {record.place}"

    def _check_downloads(self):
        for file_id, _, records, lines in self._history.downloads[self._downloads :]:
            refs = [line.split(",")[0] for line in lines]
            assert refs == [record.row.ref for record in records], f"the rejects of file {file_id}"
        self._downloads = len(self._history.downloads)
