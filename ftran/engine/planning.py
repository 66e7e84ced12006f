"""Adds what `Plan.make` cannot see: what scripts and triggers ask of the records and their order."""

from pathlib import Path

from ftran.engine.changing_lookups import with_changing_lookups
from ftran.engine.script_scales import with_scales_of_scripts
from ftran.engine.triggers import with_order_of_triggers
from ftran.services.plan import Plan
from ftran.store.database import Connection


def completed(connection: Connection, plan: Plan, home: Path) -> Plan:
    plan = with_scales_of_scripts(connection, with_order_of_triggers(connection, plan))
    return with_changing_lookups(connection, plan, home)
