from tests.run.payments import bank

__all__ = ["bank"]
