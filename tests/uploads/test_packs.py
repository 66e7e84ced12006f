from ftran.config.home import Home
from ftran.config.new_home import lacking_tables, make_home


def test_a_plain_home_has_no_request_type_of_a_pack(tmp_path):
    make_home(tmp_path)
    names = [file.name for file in (tmp_path / "request_types").iterdir()]
    assert "NACHA.toml" in names
    assert not [name for name in names if name.upper().startswith("BLK")]


def test_a_pack_is_set_up_and_a_second_time_changes_nothing(site):
    assert site.ftran("init", "--pack", "bbu", "--sample-data").exit == 0
    assert site.sql("SELECT count(*) FROM mdm.bbu_template_info") == [(9,)]
    assert site.sql("SELECT 1 FROM pg_trigger WHERE tgrelid = 'mdm.facility'::regclass AND NOT tgisinternal")
    assert "facility" in Home.load(site.home).entities
    assert (site.home / "history/exports.toml").is_file()
    edited = site.home / "request_types/BLK_CUST_SEG.toml"
    edited.write_text(f"# Ours.\n{edited.read_text()}")

    def state():
        files = {path: path.read_bytes() for path in site.home.rglob("*.toml")}
        return files, site.sql("SELECT * FROM mdm.customer ORDER BY 1")

    before = state()
    assert site.ftran("init", "--pack", "bbu", "--sample-data").exit == 0
    assert before[1] and state() == before


def test_an_unknown_pack_names_the_nearest(site):
    assert "Did you mean bbu?" in site.ftran("init", "--pack", "bub").stderr


def test_only_the_tables_that_a_home_lacks_are_added_with_their_comments():
    offered = "# Of a.\n[e.a]\nx = 1\n\n# Of b,\n# too.\n[e.b]\nx = 2\n"
    assert lacking_tables("[e]\na = { x = 9 }", offered) == "# Of b,\n# too.\n[e.b]\nx = 2\n"
