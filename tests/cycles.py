# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""cycles.py OBJECT...: fails if files depend on each other in a circle, by calls or by includes."""

import collections
import graphlib
import os
import re
import subprocess
import sys
from pathlib import Path


def symbols(path, *options):
    listing = subprocess.check_output(["nm", "--format=just-symbols", *options, path], text=True)
    return listing.split()


def unit(path):
    return re.sub(r"^.*?user/", "user/", str(path))


needs = collections.defaultdict(set)
defined_in = {name: path for path in sys.argv[1:] for name in symbols(path, "-g", "--defined-only")}
for path in sys.argv[1:]:
    needs[unit(path)] |= {unit(defined_in[n]) for n in symbols(path, "-u") if n in defined_in}
for path in Path("user").rglob("*.h"):
    for name in re.findall(r'^#include "(.*)"', path.read_text(), re.M):
        places = [os.path.normpath(folder / name) for folder in list(path.parents)[:-1]]
        found = [unit(place) for place in places if os.path.exists(place)]
        needs[unit(path)] |= set(found[:1]) - {unit(path)}
try:
    graphlib.TopologicalSorter(needs).prepare()
except graphlib.CycleError as error:
    sys.exit("These depend on each other in a circle: " + " > ".join(reversed(error.args[1])))
