"""JSON. `scanner` cuts a file into pieces, `values` takes them apart, and `format` joins the two."""
