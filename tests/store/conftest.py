from tests.store.databases import place, running_server, server  # noqa: F401
