"""An entity: a code, and the tracked tables that are its sections."""

from typing import Annotated

import msgspec

from ftran.config.toml import Model, shaped

# In an event's JSON a section stands beside `date` and the like, which begin with a small letter.
SectionName = Annotated[str, shaped(r"^[A-Z]\w*$", "one word that begins with a capital, such as TaxNumbers")]


class Section(Model, frozen=True, kw_only=True):
    table: str
    code: str
    """The column that holds the entity's code."""


class Entity(Model, frozen=True, kw_only=True):
    sections: Annotated[dict[SectionName, Section], msgspec.Meta(min_length=1)]
