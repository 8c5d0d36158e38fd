from tests.runtime.connectors import short_grace, store

__all__ = ["short_grace", "store"]
