# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
# The README's two commands on Debian 12 and 13, each newly installed. Too slow for "make test".
RELEASES ?= bookworm trixie
COMMAND ?= sudo make test

.PHONY: fresh

fresh:
	tests/packages fresh
	set -e; for release in $(RELEASES); do tests/fresh/run $$release '$(COMMAND)'; done
