import os

import pytest


@pytest.fixture(autouse=True)
def no_waiting_for_the_disk(monkeypatch):
    """The crash tests model what fsync promises; no test needs the real, slow thing."""
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
