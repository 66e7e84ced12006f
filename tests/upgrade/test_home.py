"""A home has the first release's copies of the shipped request types, and its BBU pack.

released_config.tar.xz has the folders packs/ and request_types/ from config/ at commit 3a9963e.
"""

import tarfile
from pathlib import Path

from ftran.config import home_upgrade
from ftran.config.new_home import SHIPPED

AS_PARENT = "CustomerRelationshipAsParent"


def write_released_copies(site):
    with tarfile.open(Path(__file__).with_name("released_config.tar.xz")) as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            path = site.home / member.name.replace("packs/bbu/history", "history")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(archive.extractfile(member).read())
    site.configure(rest=(site.home / "packs/bbu/ftran.toml").read_text())


def edit(path):
    path.write_text(path.read_text() + "\n")
    return path.read_text()


def test_unedited_copies_are_replaced_and_all_that_a_person_changed_stays(site):
    write_released_copies(site)
    home, types = site.home, site.home / "request_types"
    for script in ("schema", "iso_codes"):
        site.sql((home / f"packs/bbu/{script}.sql").read_text())
    site.sql("DELETE FROM mdm.country WHERE country_code = 'AQ'")
    kept = {path: edit(path) for path in (types / "BLK_UPDATE_FACILITY.sql", types / "COUNTRIES.toml")}
    kept[types / "BLK_UPDATE_FACILITY.toml"] = (types / "BLK_UPDATE_FACILITY.toml").read_text()
    (home / "history/C_PTR_WEB_BL.toml").unlink()
    settings = home / "ftran.toml"
    settings.write_text(settings.read_text(), "utf-8-sig", newline="\r\n")
    settings.chmod(0o640)
    assert "ftran init --upgrade" in site.ftran("check", "--offline").stdout

    done = site.ftran("init", "--upgrade")
    assert done.exit == 0, done.output
    (to_merge,) = (line for line in done.stdout.splitlines() if "Merge" in line)
    assert "edited request_types/BLK_UPDATE_FACILITY.sql" in to_merge
    assert {path: path.read_text() for path in kept} == kept
    for name in ("request_types/NACHA.toml", "request_types/BLK_CUST_SEG.toml", "packs/bbu/jobs.sql"):
        assert (home / name).read_text() == (SHIPPED / name).read_text()
    assert (home / "history/C_CTRY.toml").exists() and not (home / "history/C_PTR_WEB_BL.toml").exists()
    assert AS_PARENT in done.stdout and settings.stat().st_mode & 0o777 == 0o640
    assert settings.read_bytes().count(b"\n") == settings.read_bytes().count(b"\r\n")
    assert site.sql("SELECT FROM mdm.country WHERE country_code = 'AQ'") == []
    assert home_upgrade.outdated_error(home) is None and home_upgrade.upgrade(home).updated == []


def test_a_setting_whose_place_is_not_found_is_left_to_a_person(site):
    write_released_copies(site)
    site.configure()
    (to_merge,) = home_upgrade.upgrade(site.home).to_merge
    assert AS_PARENT in to_merge and AS_PARENT not in (site.home / "ftran.toml").read_text()
