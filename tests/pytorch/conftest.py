import logging

import pytest


@pytest.fixture(autouse=True, scope="session")
def no_trace_log():
    """pytest listens to any log that does not propagate, and this one is costly to write."""
    log = logging.getLogger("torch.__trace")
    log.propagate, log.disabled = True, True
