from tests.again.conftest import customers, postings

__all__ = ["customers", "postings"]
