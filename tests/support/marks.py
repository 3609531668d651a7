"""Parameters that only the extended tests use."""

import pytest


def extended(*values):
    return pytest.param(*values, marks=pytest.mark.extended)
