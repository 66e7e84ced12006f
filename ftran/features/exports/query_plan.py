"""What PostgreSQL's plan of a statement shows about the way from a table's rows to its result.

It errs in one direction: what the plan does not prove, it does not claim.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

_NAME = r'(?:"(?:[^"]|"")+"|[^\W\d][\w$]*)'
_COLUMN = re.compile(rf"({_NAME})\.({_NAME})(?![\w$(])")
_OPERAND = rf"\(?({_NAME})\.({_NAME})(?:\)::[a-z ]+)?"
_EQUALITY = re.compile(rf"(?<![\w$])\({_OPERAND} = {_OPERAND}\)")
_TEXT = re.compile(r"'[^']*'")

_JOINS = ("Nested Loop", "Hash Join", "Merge Join")
_UNIONS = ("Append", "Merge Append")
_PASS_EACH_ROW = {
    *("Sort", "Incremental Sort", "Result", "Materialize", "Memoize", "Hash", "WindowAgg", "LockRows"),
    *("Subquery Scan", "CTE Scan", "ModifyTable", "Gather", "Gather Merge", *_UNIONS),
}
_PRESERVED = {"Left": ("Outer",), "Right": ("Inner",), "Full": ("Outer", "Inner")}

_ColumnOf = tuple[str, str]


@dataclass(frozen=True)
class PlannedTable:
    name: str
    """For a partition, that of its table."""
    is_temporary: bool
    unique_keys: list[list[str]]


@dataclass(eq=False)
class Node:
    facts: Mapping[str, Any]
    table: PlannedTable | None
    alias: str | None
    inputs: list["Node"] = field(default_factory=list)
    """Those whose rows become its own."""
    subplans: list["Node"] = field(default_factory=list)
    """Those that only give it values."""

    @property
    def kind(self) -> str:
        return str(self.facts["Node Type"])

    @property
    def conditions(self) -> dict[str, str]:
        ends = ("Filter", "Cond", "Condition")
        return {key: _TEXT.sub("''", text) for key, text in self.facts.items() if key.endswith(ends)}

    @property
    def outputs(self) -> list[str]:
        return list(self.facts.get("Output") or (self.inputs[0].outputs if self.inputs else ()))

    @property
    def is_opaque(self) -> bool:
        """Its rows may have been taken from any table."""
        return self.kind == "Function Scan" or bool(self.table and self.table.is_temporary)

    def below(self, *, with_subplans: bool = False) -> Iterator["Node"]:
        yield self
        for node in (*self.inputs, *(self.subplans if with_subplans else ())):
            yield from node.below(with_subplans=with_subplans)

    def paths_to(self, source: "Node") -> Iterator[list["Node"]]:
        if self is source:
            yield [self]
        for node in self.inputs:
            yield from ([self, *path] for path in node.paths_to(source))


def every_step(facts: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    yield facts
    for child in facts.get("Plans", ()):
        yield from every_step(child)


class QueryPlan:
    def __init__(self, plan: Mapping[str, Any], tables: Mapping[tuple[str, str], PlannedTable]) -> None:
        """`plan` is as EXPLAIN VERBOSE gives it, and `tables` are its tables, by schema and name."""
        self._tables, self._named = tables, dict[str, Node]()
        self._root = self._node(plan)
        self._writes = [one for one in (self._root, *self._named.values()) if one.kind == "ModifyTable"]
        self._nodes = list(self._root.below(with_subplans=True))

    def _node(self, facts: Mapping[str, Any]) -> Node:
        table = self._tables.get((facts.get("Schema", ""), facts.get("Relation Name", "")))
        node = Node(facts, table, facts.get("Alias"))
        for child in facts.get("Plans", ()):
            if (name := child.get("Subplan Name", "")).startswith("CTE "):
                self._named[name] = self._node(child)
            else:
                (node.subplans if name else node.inputs).append(self._node(child))
        if named := self._named.get(f"CTE {facts.get('CTE Name')}"):
            node.inputs.append(named)
        if node.kind in _UNIONS and (whole := _partitioned(node)):
            node.subplans += node.inputs
            node.table, node.inputs = whole.table, []
            node.alias = re.sub(r"_\d+$", "", str(whole.alias))
            node.facts = {**facts, "Node Type": "Seq Scan", "Output": whole.outputs}
        return node

    @property
    def tables_read(self) -> set[str]:
        return {node.table.name for node in self._nodes if node.table}

    @property
    def tables_written(self) -> set[str]:
        return {node.table.name for node in self._writes if node.table}

    @property
    def opaque_source(self) -> Node | None:
        """A function or a temporary table from which the result takes rows."""
        return next((node for node in self._root.below() if node.is_opaque), None)

    def source_of(self, table: str) -> Node | None:
        """The step that gives the result that table's rows: best of all the one that writes them."""
        found = [node for node in self._root.below() if node.table and node.table.name == table]
        return max(found, key=lambda node: node.kind == "ModifyTable", default=None)

    def keeps_every_row(self, table: str) -> bool:
        """Whether a result that is not empty has each row that the statement writes to that table."""
        writes = [node for node in self._writes if node.table and node.table.name == table]
        return bool(writes) and all(map(self._keeps_rows_of, writes))

    def _keeps_rows_of(self, source: Node) -> bool:
        paths = list(self._root.paths_to(source))
        whole = [path for path in paths if all(map(_passes_all_of, path, path[1:]))]
        # A total of all the rows does not make up for lines that lack some.
        is_itemized = any(all(node.kind != "Aggregate" for node in path) for path in whole)
        return is_itemized or 0 < len(whole) == len(paths)

    def determined_by(self, source: Node) -> list[int] | None:
        """The places of the result's columns that one row of the source decides.

        Lines that differ there come from different rows. None where no two lines share a row at all.
        """
        path = next(self._root.paths_to(source))
        if any(node.kind in _UNIONS or "Grouping Sets" in node.facts for node in path):
            return []
        is_optional = any(map(_may_lack, path, path[1:]))
        pairs = [] if is_optional else [pair for node in self._nodes for pair in _equalities(node)]
        aliases, columns = {source.alias}, set[_ColumnOf]()

        def is_known(column: _ColumnOf) -> bool:
            return column in columns or column[0] in aliases

        size = 0
        while size < (size := len(aliases) + len(columns)):
            columns |= {other for one, other in pairs if is_known(one)}
            aliases |= {node.alias for node in self._nodes if _is_one_row(node, source, is_known)}
        if not is_optional and _is_one_row(self._root, source, is_known):
            return None
        # A function such as unnest gives several values for one row, and the plan does not say which does.
        has_sets = any(node.kind == "ProjectSet" for node in path)
        return [
            place
            for place, text in enumerate(self._root.outputs)
            if " OVER " not in text and (_COLUMN.fullmatch(text) or not has_sets)
            if (named := _columns_in(text)) and all(map(is_known, named))
        ]


def _partitioned(union: Node) -> Node | None:
    """One of its inputs, if those are the partitions of one table."""
    names = {node.table.name if node.table else None for node in union.inputs}
    parts = {node.facts.get("Relation Name") for node in union.inputs}
    return (
        union.inputs[0] if len(names) == 1 and None not in names and len(parts) == len(union.inputs) else None
    )


def _passes_all_of(node: Node, source: Node) -> bool:
    conditions = node.conditions
    if node.kind in _JOINS:
        if source.facts.get("Parent Relationship") in _PRESERVED.get(node.facts["Join Type"], ()):
            return "Filter" not in conditions
        # A cross join drops all rows or none.
        own = {one.alias for one in source.below()}
        others = (one for side in node.inputs if side is not source for one in side.below(with_subplans=True))
        texts = (str(value) for one in others for key, value in one.facts.items() if key != "Plans")
        is_tied = any(alias in own for text in texts for alias, _ in _columns_in(text))
        return node.facts["Join Type"] in ("Inner", "Left") and not conditions and not is_tied
    if node.kind == "Aggregate":
        # Without an aggregate it is a DISTINCT, which makes one payment of two.
        sums = (text for text in node.outputs if text not in node.facts.get("Group Key", ()))
        return not conditions and any(re.search(r"\w\(", text) for text in sums)
    return node.kind in _PASS_EACH_ROW and not conditions and "Conflict Resolution" not in node.facts


def _may_lack(node: Node, source: Node) -> bool:
    """Whether an outer join also gives lines that have no row of the source."""
    sides = _PRESERVED.get(node.facts.get("Join Type", ""), ())
    return any(side != source.facts.get("Parent Relationship") for side in sides)


def _is_one_row(node: Node, source: Node, is_known: Callable[[_ColumnOf], bool]) -> bool:
    """Whether it gives at most one row for a row of the source."""
    if node is source:
        return True
    if node.kind in ("ProjectSet", *_UNIONS) or "Grouping Sets" in node.facts:
        return False
    if node.inputs and not (node.table and node.kind != "ModifyTable"):
        return all(_is_one_row(one, source, is_known) for one in node.inputs)
    if node.table is None:
        return node.kind == "Result"
    if node.table.name == "ftran.export_file":  # The view this_export.
        return True
    return any(all(is_known((str(node.alias), name)) for name in key) for key in node.table.unique_keys)


def _equalities(node: Node) -> Iterator[tuple[_ColumnOf, _ColumnOf]]:
    for text in node.conditions.values():
        for names in () if re.search(r"\b(OR|NOT|CASE)\b", text) else _EQUALITY.findall(text):
            one, other = _unquoted(*names[:2]), _unquoted(*names[2:])
            yield from ((one, other), (other, one))


def _columns_in(text: str) -> list[_ColumnOf]:
    return [_unquoted(*names) for names in _COLUMN.findall(text)]


def _unquoted(alias: str, column: str) -> _ColumnOf:
    return alias.strip('"').replace('""', '"'), column.strip('"').replace('""', '"')
