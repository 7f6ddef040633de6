# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
CHECKS += arm64 vm
# Debian 11, 12 and 13 have Linux 5.10, 6.1 and 6.12.
KERNELS := vm-bullseye-amd64 vm-trixie-amd64 vm-bookworm-arm64 vm-bullseye-arm64
ARM64_ROOT := $(abspath $(BUILD))/vm/arm64-root
ARM64_BUILD := $(BUILD)/vm/arm64
ARM64_PACKAGES := base-files base-passwd netbase dash bash coreutils grep sed mount util-linux kmod procps \
	busybox-static libc-bin ncurses-base tmux iproute2 ethtool iputils-ping tcpdump nftables \
	bpftool python3-pytest python3-pytest-timeout python3-scapy libc6-dev libgcc-12-dev \
	libbpf-dev libnl-3-dev libpcap-dev libcap-ng-dev libncurses-dev libzstd-dev zlib1g-dev \
	libpython3-dev nettle-dev python3-cryptography

.PHONY: vm vm-all kernels $(KERNELS) arm64 arm64-programs soak

# $(call in_vm,WORK,BUILD,MARKERS) runs the tests with these markers. Python is slow to load a file
# under qemu, so this machine finds the files that have any, and compiles them on the way.
in_vm = files=$$($(PYTHON) -m pytest -c tests/pytest.ini --collect-only -q -m '$(3)' tests/e2e | \
		sed -n 's|^\(e2e/.*\.py\): [0-9]*$$|tests/\1|p') && \
	tests/vm/run $(1) sh -ec 'modprobe -a tun loop; exec "$$@"' sh \
		env IPRING_BUILD=$(abspath $(2)) IPRING_SLOWDOWN=5 IPRING_OWN_KERNEL=1 \
		$(PYTHON) -m pytest -c tests/pytest.ini --color=no --timeout 600 -m '$(3)' \
		$(or $(TESTS),$$files) $(PYTEST_FLAGS)

vm vm-all $(filter %-amd64,$(KERNELS)): all python $(E2E_PROGRAMS)

vm:
	$(call in_vm,$(BUILD)/vm,$(BUILD),core or devices)

vm-all: export VM_CPUS ?= 8
vm-all:
	$(call in_vm,$(BUILD)/vm,$(BUILD),core or devices or largest or vm)

kernels:
	tests/packages test vm kernels
	$(MAKE) $(JOBS) test-programs
	$(MAKE) --no-print-directory vm-all $(KERNELS)

$(KERNELS): export VM_RELEASE = $(word 2,$(subst -, ,$@))

$(filter %-amd64,$(KERNELS)): vm-%:
	$(call in_vm,$(BUILD)/vm/$*,$(BUILD),core or largest)

$(filter %-arm64,$(KERNELS)): export VM_ARCH = arm64
$(filter %-arm64,$(KERNELS)): export VM_ROOT = $(ARM64_ROOT)
$(filter %-arm64,$(KERNELS)): vm-%: arm64-programs python
	$(call in_vm,$(BUILD)/vm/$*,$(ARM64_BUILD),core)

$(ARM64_ROOT):
	tests/vm/unpack $@ bookworm arm64 $(ARM64_PACKAGES)
	for file in passwd group; do cp $@/usr/share/base-passwd/$$file.master $@/etc/$$file; done
	-$(PYTHON) -m compileall -qq $@/usr/lib/python3*

arm64-programs: | $(ARM64_ROOT)
	PKG_CONFIG_SYSROOT_DIR=$(ARM64_ROOT) \
	PKG_CONFIG_LIBDIR=$(ARM64_ROOT)/usr/lib/aarch64-linux-gnu/pkgconfig \
	$(MAKE) $(JOBS) BUILD=$(ARM64_BUILD) OBJCOPY=aarch64-linux-gnu-objcopy \
		CC="$(CLANG) --target=aarch64-linux-gnu --sysroot=$(ARM64_ROOT)" \
		PYTHON_INCLUDE=$(ARM64_ROOT)/usr/include/python3.11 python \
		$(patsubst $(BUILD)/%,$(ARM64_BUILD)/%,$(BUILD)/ipring $(E2E_PROGRAMS))

# Compiles only, which needs no libraries for arm64. Their headers suit any 64-bit CPU.
arm64:
	$(MAKE) $(JOBS) BUILD=$(BUILD)/arm64 WERROR=1 CC="$(CLANG) --target=aarch64-linux-gnu" \
		CPPFLAGS="-nostdlibinc -isystem /usr/aarch64-linux-gnu/include -idirafter /usr/include" \
		$(LIB_SOURCES:%.c=$(BUILD)/arm64/%.o) $(CLI_SOURCES:%.c=$(BUILD)/arm64/%.o)

soak: all $(TEST_PROGRAMS)
	IPRING_SOAK_PACKETS=100000000 $(MAKE) e2e TESTS="-s tests/e2e/live/test_soak.py::test_soak"
