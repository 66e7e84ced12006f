"""A zip of several files, which are applied in the order that its request type lists them."""
