# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""Has the Makefile build the extension, with libipring inside it."""

import os
import re
import subprocess
import sys
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

VERSION = re.findall(r'IPRING_VERSION "(.*)"', Path("include/ipring.h").read_text())[0]


class BuildWithMake(build_ext):  # type: ignore[misc]
    def build_extension(self, extension: Extension) -> None:
        module = os.path.relpath(self.get_ext_fullpath(extension.name))
        settings = [
            f"BUILD={os.path.relpath(self.build_temp)}",
            f"PYTHON={sys.executable}",
            f"PYTHON_MODULE={module}",
        ]
        subprocess.run(["make", f"-j{os.cpu_count()}", *settings, module], check=True)


setup(
    version=VERSION,
    ext_modules=[Extension("ipring._ipring", sources=[])],
    cmdclass={"build_ext": BuildWithMake},
)
