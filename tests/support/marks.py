"""Parameters that only the extended tests use."""

import pytest


def extended(*values, **options):
    return pytest.param(*values, marks=pytest.mark.extended, **options)
