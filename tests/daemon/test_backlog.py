"""How many of the files that wait go into one batch."""

import stat

from ftran.config.home import Home
from ftran.daemon.polling import Poll, Poller
from ftran.intake.locations.folder import Locations
from ftran.intake.locations.storage import Entry


def test_a_long_backlog_gets_larger_batches_that_keep_its_order(tmp_path):
    (tmp_path / "request_types").mkdir()
    (tmp_path / "request_types/T.toml").write_text('process = false\nfields = [{name = "id"}]')
    (tmp_path / "ftran.toml").write_text('[master]\nready_suffix = ".done"')
    home = Home.load(tmp_path)
    poller = Poller(home.request_type("T"), home.master, 0, lambda: None)
    for waiting, taken in ((100, 100), (101, 100), (3000, 300), (11_000, 1000)):
        entries = [Entry(f"{number:05}.csv", 1, "1:1", mode=stat.S_IFREG) for number in range(waiting)]
        poller.survey(poll := Poll(), Locations(home).folder("@SHARED_DIR/in"), entries, entries)
        assert (poll.ready, poll.is_cut_off) == (entries[:taken], taken < waiting)
