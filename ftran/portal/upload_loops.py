"""Runs what was uploaded, with a thread for each request type, so that a slow one holds up no other."""

from ftran.batch import uploads
from ftran.config.home import Home
from ftran.daemon.loop import Loop

_LOOK_SECONDS = 1
_UNTIL_WOKEN = 3600


class UploadsLoop(Loop):
    """It goes by the tables, so it also finds what an earlier portal, or another, left."""

    def __init__(self, home: Home, actor: str) -> None:
        super().__init__("uploads", home, actor)
        self.of_types: dict[str, Loop] = {}

    def step(self) -> float:
        for code in uploads.waiting_types(self.engine):
            self.beat()
            if code not in self.of_types:
                loop = _TypeLoop(code, self.home, self.engine.actor)
                loop.start()
                self.of_types = self.of_types | {code: loop}
            self.of_types[code].wake()
        self.note_success()
        return _LOOK_SECONDS


class _TypeLoop(Loop):
    def __init__(self, code: str, home: Home, actor: str) -> None:
        super().__init__(f"uploads of {code}", home, actor)
        self.labels = {"request_type": code}
        self._code = code
        self._is_first = True

    def step(self) -> float:
        with self.turn(self._code):
            batches = uploads.advance_waiting(self.engine, self._code, at_once=self._is_first)
        self._is_first = False
        for batch in batches:
            self.report(batch)
            if batch.errors:
                self.note_fault(batch.errors[0])
            else:
                self.note_success()
        return _UNTIL_WOKEN
