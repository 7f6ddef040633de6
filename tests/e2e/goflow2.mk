# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
# A second collector for test_ipfix.py, which Debian does not package. Its test skips without it.
$(BUILD)/tools/goflow2 $(BUILD)/sanitized/tools/goflow2:
	GOBIN=$(abspath $(@D)) GOTOOLCHAIN=local \
		go install github.com/netsampler/goflow2/v2/cmd/goflow2@v2.2.6 || \
		echo "Skipping goflow2: Go could not build it. It needs Go 1.23 or later." >&2

ifneq ($(findstring export,$(or $(TESTS),export)),)
e2e: $(BUILD)/tools/goflow2
e2e-sanitized: $(BUILD)/sanitized/tools/goflow2
endif
