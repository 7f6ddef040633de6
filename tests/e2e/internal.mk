# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
# These test programs drive one part of the library, through its own header.
INTERNAL_PROGRAMS := $(BUILD)/tests/e2e/programs/cgroup_root

$(INTERNAL_PROGRAMS): private BASE_CFLAGS += -Iuser/lib -Iuser/common -Ibpf
$(INTERNAL_PROGRAMS): $(BUILD)/tests/internal.a
