# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
FUZZ_TARGETS := $(basename $(notdir $(wildcard tests/fuzz/*.c)))
FUZZ_SECONDS ?= 5
CHECKS += fuzz

.PHONY: fuzz

fuzz:
	PYTHONPATH=tests/e2e/support $(PYTHON) -B tests/fuzz/seeds.py $(BUILD)/fuzz/corpus
	$(MAKE) $(JOBS) BUILD=$(BUILD)/fuzz CC=$(CLANG) \
		CFLAGS="-O1 -g $(SANITIZE) -fsanitize=fuzzer-no-link" $(FUZZ_TARGETS:%=run-fuzzer-%)

.PRECIOUS: $(BUILD)/fuzzer-%
$(BUILD)/fuzzer-%: tests/fuzz/%.c tests/fuzz/fuzz.h $(BUILD)/tests/internal.a
	$(CC) $(LIB_CFLAGS) -Iuser/cli -Wno-unused-parameter $(CFLAGS) -fsanitize=fuzzer $< \
		$(BUILD)/tests/internal.a $(LIB_LIBS) $(CLI_LIBS) -o $@

run-fuzzer-%: $(BUILD)/fuzzer-%
	$< -seed=1 -max_total_time=$(FUZZ_SECONDS) -timeout=20 -artifact_prefix=$(BUILD)/ \
		$(BUILD)/corpus/$* 2>$<.log || { tail -n 60 $<.log; exit 1; }
	@echo "$*: $$(grep '^Done' $<.log)"
