"""Which columns and fields hold secrets, and what each reader may be told of a record's causes."""
