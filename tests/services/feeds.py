"""A request type and a file, in one call."""


def define(site, fields, *services, top="", **sql_files):
    """`fields` are names, or the inside of their TOML tables. So are `services`."""
    tables = [field if "=" in field else f'name = "{field}"' for field in fields]
    listed = {"fields": tables, "services": services}
    lines = [f"{key} = [{{{'}, {'.join(items)}}}]" for key, items in listed.items()]
    site.request_type("\n".join([top, "duplicate_file_by = []", *lines]), **sql_files)


def feed(site, *lines, flags=()):
    site.drop("a.csv", "".join(f"{line}\n" for line in lines))
    return site.run(*flags)


def causes(site):
    """The field and the code of each failed record's first cause, by its number."""
    query = "SELECT record_no, error_field, errors -> 0 ->> 'code' FROM ftran.file_request_detail"
    return {number: tuple(cause) for number, *cause in site.sql(f"{query} WHERE status = 'ERROR'")}


def assert_setup_fault(done, words):
    assert (done.exit, done.json["error_code"], done.file["status"]) == (1, "SETUP_FAULT", "PENDING")
    assert done.counts[:3] == (0, 0, 0)
    assert words in done.stderr


def checked(site):
    """What `ftran check` says of the request type."""
    done = site.ftran("check", "--request-type", "T")
    assert done.exit == 0, done.output
    return done.stdout
