"""An entity: a code, and the tracked tables that are its sections. And who subscribes to its changes."""

from typing import Annotated

import msgspec

from ftran.config.alerts import Posting
from ftran.config.toml import Model, shaped

# In an event's JSON a section stands beside `date` and the like, which begin with a small letter.
SectionName = Annotated[str, shaped(r"^[A-Z]\w*$", "one word that begins with a capital, such as TaxNumbers")]


class Section(Model, frozen=True, kw_only=True):
    table: str
    code: str
    """The column that holds the entity's code."""


class Entity(Model, frozen=True, kw_only=True):
    sections: Annotated[dict[SectionName, Section], msgspec.Meta(min_length=1)]


class Subscriber(Posting, frozen=True, kw_only=True):
    url: str
    secret_file: Annotated[str, msgspec.Meta(min_length=1)]
    entities: Annotated[tuple[str, ...], msgspec.Meta(min_length=1)]
    confidential_values: bool = False
    """Whether it gets the values that an encrypted file, or one with sensitive fields, wrote."""
    withhold: tuple[str, ...] = ()
    """Columns whose values it never gets."""
    max_events: Annotated[int, msgspec.Meta(gt=0, le=100_000)] = 1000
    max_bytes: Annotated[int, msgspec.Meta(gt=0, le=100_000_000)] = 1_000_000
