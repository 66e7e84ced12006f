"""ftran's own tables, and connections to them."""
