import pytest

FIELDS = """
fields = [{name = "code", required = true}, {name = "city"}, {name = "credit", type = "integer"}]
"""
UPSERT = 'services = [{kind = "upsert", table = "customer"}]\n'


class Customers:
    """Twenty customers in Oslo, C1 to C20, and a request type that writes them."""

    def __init__(self, site):
        self.site = site
        site.sql("""
            CREATE TABLE customer (
                code text PRIMARY KEY, city text, credit int CHECK (credit >= 0), ended_at timestamptz);
            INSERT INTO customer SELECT 'C' || n, 'Oslo', 1 FROM generate_series(1, 20) AS n""")

    def request_type(self, tables="", top="", services=UPSERT, **sql_files):
        self.site.request_type(f"{top}\n{FIELDS}{services}\n{tables}", **sql_files)

    def drop(self, name, numbers, city="Oslo", more="", folder="in"):
        lines = "".join(f"C{number},{city},1\n" for number in numbers)
        return self.site.drop(name, f"code,city,credit\n{lines}{more}", folder)

    def plan(self, *flags):
        return self.site.ftran("plan", *self.site.run_arguments(*flags)[1:])

    def count(self, where="true"):
        return self.site.sql(f"SELECT count(*) FROM customer WHERE {where}")[0][0]

    def track(self, more=""):
        sections = '[entities.customer.sections]\nCustomer = {table = "customer", code = "code"}\n'
        self.site.configure(rest=sections + more)
        assert self.site.ftran("db", "migrate").exit == 0


@pytest.fixture
def customers(site):
    return Customers(site)


@pytest.fixture
def act_as(monkeypatch):
    return lambda name: monkeypatch.setattr("ftran.cli.common._actor", lambda: name)
