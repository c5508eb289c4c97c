"""What a test does when the machine lacks something that it needs."""

import os

import pytest


def require(condition, reason):
    """Skip unless the condition holds. Under CI, where nothing may be skipped, fail instead."""
    if condition:
        return
    if os.environ.get("CI"):
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason, allow_module_level=True)
