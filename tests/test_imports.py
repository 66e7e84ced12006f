"""What the contracts in pyproject.toml cannot say."""

import graphlib
from pathlib import Path

import grimp

ROOT = Path(__file__).parent.parent


def test_no_modules_import_each_other_in_a_circle():
    graph = grimp.build_graph("ftran", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) == len(imports)


def test_every_feature_has_a_place_in_the_order():
    contracts = (ROOT / "pyproject.toml").read_text()
    features = [path.parent.name for path in (ROOT / "ftran" / "features").glob("*/__init__.py")]
    assert features and [name for name in features if f"features.{name}" not in contracts] == []
