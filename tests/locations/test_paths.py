import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ftran.errors import Code, FtranError
from tests.locations.site import Site, fails


@pytest.mark.parametrize(
    "path",
    ["@SHARED_DIR/in", "@INSTALL_DIR/shared/in/", "shared/in", "@SHARED_DIR//x/../in/.", "{home}/shared/in"],
)
def test_one_folder_has_one_text(local_site, path):
    assert str(local_site.locations.folder(path.format(home=local_site.home.path))) == "@SHARED_DIR/in"


def test_a_link_inside_the_location_has_the_text_of_its_target(site):
    (site.shared / "alias").symlink_to("in")
    assert str(site.locations.folder("@SHARED_DIR/alias/new/newer")) == "@SHARED_DIR/in/new/newer"


def test_a_location_may_itself_be_a_link(tmp_path):
    (tmp_path / "disk").mkdir()
    (tmp_path / "home").mkdir()
    (tmp_path / "home/shared").symlink_to(tmp_path / "disk")
    locations = Site(tmp_path / "home").locations
    paths = ["@SHARED_DIR/in", "@INSTALL_DIR/shared/in", "shared/in", str(tmp_path / "disk/in")]
    assert {str(locations.folder(path)) for path in paths} == {"@SHARED_DIR/in"}


@pytest.mark.parametrize("path", ["..", "in/../../shared2", "out", "out/not/yet"])
def test_no_path_leaves_its_location(site, path):
    (site.home.path / "keys").mkdir()
    (site.shared / "out").symlink_to(site.home.path / "keys")
    with fails(Code.INVALID_ERROR_LOG_PATH, "leads out of the location @SHARED_DIR"):
        site.locations.folder(f"@SHARED_DIR/{path}", Code.INVALID_ERROR_LOG_PATH)


def test_no_child_leaves_its_location(site):
    (site.inbox / "12").symlink_to(site.home.path)
    for name in ("12", "..", "a/b"):
        with fails(Code.INVALID_PATH):
            site.folder.child(name)


@pytest.mark.parametrize(
    ("path", "saying"),
    [("@SHARED/in", "@SHARED_DIR?"), ("../elsewhere", "none of"), ("", "not a path"), ("a\0", "not a path")],
)
def test_a_path_in_no_location_is_refused(local_site, path, saying):
    with fails(Code.INVALID_PATH, saying):
        local_site.locations.folder(path)


@settings(derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sampled_from(["..", ".", "", "in", "shared", "é", "@SHARED_DIR"]), max_size=6))
def test_any_path_is_refused_or_is_inside_and_reads_back(local_site, parts):
    try:
        folder = local_site.locations.folder("/".join(["@SHARED_DIR", *parts]))
    except FtranError as error:
        assert error.code == Code.INVALID_PATH
    else:
        assert folder.path.is_relative_to(local_site.shared)
        assert local_site.locations.folder(str(folder)) == folder
