"""XML. `document` parses it, `paths` finds values, `reader` makes records, and `format` writes them back."""
