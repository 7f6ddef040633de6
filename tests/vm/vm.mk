# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
CHECKS += arm64 vm

.PHONY: vm arm64 soak

vm: all python $(TEST_PROGRAMS) $(TEST_BPF)
	tests/vm/run $(BUILD)/vm sh -ec 'modprobe tun; exec "$$@"' sh \
		env IPRING_BUILD=$(abspath $(BUILD)) IPRING_SLOWDOWN=5 IPRING_OWN_KERNEL=1 \
		$(PYTHON) -m pytest -c tests/pytest.ini --color=no --timeout 600 -m vm $(or $(TESTS),tests/e2e)

# Compiles only: linking would take every library for arm64. Their headers suit any 64-bit CPU.
arm64:
	$(MAKE) $(JOBS) BUILD=$(BUILD)/arm64 WERROR=1 CC="$(CLANG) --target=aarch64-linux-gnu" \
		CPPFLAGS="-nostdlibinc -isystem /usr/aarch64-linux-gnu/include -idirafter /usr/include" \
		$(LIB_SOURCES:%.c=$(BUILD)/arm64/%.o) $(CLI_SOURCES:%.c=$(BUILD)/arm64/%.o)

soak: all $(TEST_PROGRAMS)
	IPRING_SOAK_PACKETS=100000000 $(MAKE) e2e TESTS="-s tests/e2e/test_soak.py::test_soak"
