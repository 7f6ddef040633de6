# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""Builds what users install."""

import functools
import os

from harness import BUILD, ROOT, sh


def make(*args):
    return sh(
        ["make", "-j2", "-C", ROOT, f"BUILD={os.path.relpath(BUILD, ROOT)}", *args],
        env={**os.environ, "MAKEFLAGS": ""},
    )


@functools.cache
def debian_packages():
    """Their directory. They take long to build, so the tests of a run share them."""
    make("deb")
    return BUILD / "deb"
