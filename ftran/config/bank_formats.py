"""The header, groups and footer that a bank format has, whatever its request type says."""

from typing import Any

from ftran.config.type_spec import Control, Format, Group


def _line(tag: str, names: str) -> Control:
    return Control(tag=tag, notes={name: name for name in names.split()})


STRUCTURES: dict[Format, dict[str, Any]] = {
    "bai2": {
        "header": _line("01", "sender receiver created_on created_time file_number"),
        "groups": (
            Group(
                name="group",
                header=_line("02", "recipient bank group_status as_of_date as_of_time as_of_modifier"),
                footer=_line("98", "control_total"),
            ),
            Group(
                name="statement",
                header=_line("03", "account currency as_of_date opening_balance closing_balance summary"),
                footer=_line("49", "control_total"),
            ),
        ),
        "footer": _line("99", "control_total"),
    },
    "mt940": {
        "groups": (
            Group(
                name="statement",
                header=_line(
                    ":20:",
                    "reference related_reference account statement currency opening_date opening_balance "
                    "opening_information",
                ),
                footer=_line(
                    ":62:", "closing_date closing_balance available_balance forward_balances information"
                ),
            ),
        ),
    },
}
"""Each note is named as the format's reader names that value."""
