"""Two small workloads: postings that add up, and customers that are set."""

from decimal import Decimal

POSTING = """fields = [{ name = "ref" }, { name = "account" }, { name = "amount", type = "decimal" }]
services = [{ kind = "insert", table = "posting" }]"""
CUSTOMER = """fields = [{ name = "code" }, { name = "city", max_length = 9 }, { name = "country" }]
services = [{ kind = "upsert", table = "customer" }]"""


def hundred(first=1, last=100):
    """Postings of 10.50 each."""
    return [f"R{number},A,10.50" for number in range(first, last + 1)]


class Desk:
    """Rows are given as a list, or as one text with spaces between them."""

    def __init__(self, site):
        self.site = site
        self._names = iter(range(1, 1000))
        site.sql("CREATE TABLE account (account text PRIMARY KEY); INSERT INTO account VALUES ('A'), ('B')")
        site.sql("""
            CREATE TABLE posting (no serial PRIMARY KEY, ref text, account text REFERENCES account,
                                  amount numeric(12, 2), partner text, day date)""")
        site.sql("CREATE TABLE country (country text PRIMARY KEY); INSERT INTO country VALUES ('NO'), ('SE')")
        site.sql("CREATE TABLE customer (code text PRIMARY KEY, city text, country text REFERENCES country)")

    def adding(self, top="", tables="", body=POSTING):
        self.columns = "ref,account,amount"
        self.site.request_type(f"{top}\n{body}\n{tables}")
        return self

    def setting(self, top="", tables="", body=CUSTOMER):
        self.columns = "code,city,country"
        self.site.request_type(f"{top}\n{body}\n{tables}")
        return self

    def feed(self, keys="", master="", more=""):
        self.site.configure(master, f'[feeds.f]\nrequest_type = "T"\npath = "@SHARED_DIR/in"\n{keys}\n{more}')

    def track(self, table, code):
        section = f'{{ table = "{table}", code = "{code}" }}'
        self.site.configure(rest=f"[entities.thing]\nsections = {{ Thing = {section} }}")
        assert self.site.ftran("db", "migrate").exit == 0

    def text(self, rows, header=None):
        rows = rows.split() if isinstance(rows, str) else rows
        return "\n".join([self.columns, *([header] if header else []), *rows, ""])

    def send(self, rows, *flags, name=None, header=None, feed=None, folder="in"):
        self.site.drop(name or f"F{next(self._names)}.csv", self.text(rows, header), folder)
        return self.site.ftran("run", "--feed", feed, "--json", *flags) if feed else self.site.run(*flags)

    def correct(self, file_id, rows, *flags, name="fixed.csv"):
        path = self.site.home / name
        path.write_text(self.text(rows))
        return self.site.ftran("correct", file_id, path, "--json", *flags)

    def rejects(self, file_id):
        """The name that ftran gives them, and their rows."""
        folder = self.site.home / f"rejects {next(self._names)}"
        folder.mkdir()
        done = self.site.ftran("rejects", file_id, "-o", folder)
        assert done.exit == 0, done.output
        (path,) = folder.iterdir()
        return path.name, " ".join(path.read_text().splitlines()[1:])

    def approve(self, file_id, *flags):
        return self.site.ftran("approve", file_id, "--json", *flags)

    def mark(self, file_id, before, after, *flags):
        return self.site.ftran("mark", file_id, "--from", before, "--to", after, *flags)

    def process(self):
        return self.site.ftran("process", "--request-type", "T", "--json")

    def retry(self, file_id, *flags, before="ERROR"):
        marked = self.mark(file_id, before, "RETRY", *flags)
        assert marked.exit == 0, marked.output
        return self.process()

    def purge(self):
        done = self.site.ftran("purge", "--older-than", 0)
        assert done.exit == 0, done.output

    def causes(self, file_id):
        """By record number: the code and the words."""
        query = """SELECT record_no, errors -> 0 ->> 'code', error_message FROM ftran.file_request_detail
                    WHERE file_id = %s AND errors IS NOT NULL"""
        return {number: (code, words) for number, code, words in self.site.sql(query, file_id)}

    def of_file(self, file_id, columns):
        return self.site.sql(f"SELECT {columns} FROM ftran.file_request WHERE file_id = %s", file_id)[0]

    @property
    def total(self):
        return self.site.sql("SELECT coalesce(sum(amount), 0) FROM posting")[0][0] + Decimal(0)

    @property
    def cities(self):
        return dict(self.site.sql("SELECT code, city FROM customer"))
