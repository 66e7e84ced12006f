"""One reader and writer for each format, and the checks of headers and footers."""
