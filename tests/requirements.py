"""What a test needs of the machine. Without it the test is skipped, except in CI, where it fails."""

import importlib.util
import os
import shutil

import pytest


def require_that(condition, reason):
    if not condition:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def require(*names):
    """Python packages or programs."""
    missing = [name for name in names if not importlib.util.find_spec(name) and not shutil.which(name)]
    require_that(not missing, f"{', '.join(missing)} must be installed")
