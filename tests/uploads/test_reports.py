import pytest

from ftran.engine import notices
from ftran.errors import FtranError
from tests.uploads.conftest import CODE, csv, sheets


def delivered(stock, smtp):
    stock.advance()
    with stock.engine() as engine:
        notices.deliver_due(engine, None)
    return {message["To"]: message for message in smtp.messages}


def rows_of(message):
    parts = message.iter_attachments()
    return {
        part.get_filename(): [row[:3] for row in sheets(part.get_content())["Records"][1:]] for part in parts
    }


def test_each_uploader_gets_one_report_of_the_job_with_only_their_own_failed_rows(stock, smtp):
    stock.site.configure(rest=smtp.toml())
    stock.define(file="merge_seconds = 600")
    stock.upload("1.csv", csv("1,a,1,", "2,b,x,"), email="one@example.com")
    stock.upload("2.csv", csv("1,c,y,"), email="two@example.com")
    stock.upload("3.csv", csv("1,c,z,"), email="one@example.com")
    stock.upload("4.csv", b"Other,Columns\n1,2\n", email="three@example.com")
    (refused,) = delivered(stock, smtp).values()
    assert (refused["To"], "has no column" in refused.get_content()) == ("three@example.com", True)
    stock.let_pass(601)
    messages = delivered(stock, smtp)
    one, two = messages["one@example.com"], messages["two@example.com"]
    assert rows_of(one) == {"1.errors-1.xlsx": [["2", "b", "x"]], "3.errors-3.xlsx": [["1", "c", "z"]]}
    assert rows_of(two) == {"2.errors-2.xlsx": [["1", "c", "y"]]}
    assert "Job 1 merged 3 uploads. In all: 1 applied, 3 failed." in two.get_body().get_content()
    delivered(stock, smtp)
    assert len(smtp.messages) == 3


def test_the_report_of_a_confidential_file_has_none_of_its_values(stock, smtp):
    stock.site.configure("encryption = true", smtp.toml())
    path = stock.site.drop("1.csv", csv("1,a,SECRET,"))
    assert stock.site.ftran("upload", path, "--request-type", CODE, "--email", "one@example.com").exit == 0
    (message,) = smtp.messages
    assert (message.is_multipart(), "SECRET" in message.get_content()) == (False, False)
    assert "The portal shows the rows of job 1" in message.get_content()


def test_only_one_bare_address_is_taken(stock, smtp):
    stock.site.configure(rest=smtp.toml())
    with pytest.raises(FtranError, match="no email address"):
        stock.upload("1.csv", csv("1,a,1,"), email="one@example.com, two@example.com")
