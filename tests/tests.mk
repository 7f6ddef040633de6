# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
SANITIZE := -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
# With gcc's shared runtimes, UBSan would ignore log_path.
SANITIZED = BUILD=$(BUILD)/sanitized CFLAGS="-O1 -g $(SANITIZE)" \
	LDFLAGS="$(if $(findstring clang,$(CC)),,-static-libasan -static-libubsan)"
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/*.c))
TEST_PROGRAMS := $(patsubst %.c,$(BUILD)/%,\
	$(filter-out %.bpf.c,$(wildcard tests/e2e/programs/*.c examples/*.c)))
TEST_BPF := $(patsubst %.c,$(BUILD)/%.o,$(wildcard tests/e2e/programs/*.bpf.c))
# Copies of three programs, whose library has tests/e2e/assume.c besides.
ASSUMING := $(BUILD)/tests/e2e/assuming
ASSUMING_PROGRAMS := $(ASSUMING)/audit $(ASSUMING)/sums
E2E_PROGRAMS := $(TEST_PROGRAMS) $(TEST_BPF) $(ASSUMING)/ipring $(ASSUMING_PROGRAMS)
# What "make test" runs. Other .mk files add to it.
CHECKS += unit unit-sanitized e2e
PYTEST = $(PYTHON) -B -m pytest -c tests/pytest.ini
E2E = IPRING_BUILD=$(abspath $(BUILD)) $(PYTEST)
# Each worker has a cgroup of its own, and each test a network. Much of their time is waiting.
E2E_WORKERS ?= 3
JOBS = -j$$(nproc) --no-print-directory

.PHONY: cycles test test-programs unit unit-sanitized e2e e2e-sanitized lint linters format

test:
	tests/packages test vm
	$(MAKE) $(JOBS) all test-programs
	$(MAKE) --no-print-directory $(CHECKS)

test-programs: all python $(UNIT_TESTS) $(E2E_PROGRAMS)

$(BUILD)/tests/internal.a: $(LIB_OBJECTS) $(filter-out %/main.o,$(CLI_OBJECTS))
	@mkdir -p $(@D)
	rm -f $@
	$(AR) qcs $@ $^

$(UNIT_TESTS): $(BUILD)/%: %.c $(wildcard tests/unit/*.h) $(BUILD)/tests/internal.a
	@mkdir -p $(@D)
	$(CC) $(LIB_CFLAGS) -Iuser/cli -Wno-unused-parameter $(CFLAGS) $(LDFLAGS) $< \
		$(BUILD)/tests/internal.a $(LIB_LIBS) $(CLI_LIBS) -lcmocka -o $@

$(TEST_PROGRAMS): $(BUILD)/%: %.c $(BUILD)/libipring.a
	@mkdir -p $(@D)
	$(CC) $(BASE_CFLAGS) -Wno-unused-parameter $(CFLAGS) $(LDFLAGS) $^ $(LIB_LIBS) -pthread -o $@

$(TEST_BPF): $(BUILD)/%.o: %.c vmlinux.h
	@mkdir -p $(@D)
	$(CLANG) $(BPF_CFLAGS) -Wno-unused-parameter -c $< -o $@

$(ASSUMING)/assume.o: tests/e2e/assume.c $(LIB_OBJECTS)
	@mkdir -p $(@D)
	$(CC) $(LIB_CFLAGS) $(CPPFLAGS) $(CFLAGS) -c $< -o $@

$(ASSUMING)/libipring.o: $(LIB_OBJECTS) $(ASSUMING)/assume.o
	$(CC) -r -nostdlib $$(sed -n 's/^WRAP(\(.*\));/-Wl,--wrap=\1/p' tests/e2e/assume.c) $^ -o $@
	$(OBJCOPY) --localize-hidden $@

$(ASSUMING)/ipring: $(CLI_OBJECTS) $(SHARED_OBJECTS) $(ASSUMING)/libipring.o
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(CLI_LIBS) $(LIB_LIBS) -o $@

$(ASSUMING_PROGRAMS): $(ASSUMING)/%: tests/e2e/programs/%.c $(ASSUMING)/libipring.o
	$(CC) $(BASE_CFLAGS) -Wno-unused-parameter $(CFLAGS) $(LDFLAGS) $^ $(LIB_LIBS) -o $@

unit: $(UNIT_TESTS)
	set -e; for test in $^; do timeout 300 $$test; done

unit-sanitized:
	$(MAKE) $(JOBS) $(SANITIZED) unit

# Runs pytest, as the command $(1), on TESTS or else on every test.
ifdef TESTS
e2e_runs = $(1) $(TESTS)
else
e2e_runs = $(1) -n $(E2E_WORKERS) -m 'not alone' tests/e2e && $(1) -m alone tests/e2e
endif

e2e: all python $(E2E_PROGRAMS)
	$(call e2e_runs,$(E2E))

# Without the tests that build or measure, or that load the library into another program.
E2E_SANITIZED = IPRING_BUILD=$(abspath $(BUILD))/sanitized $(PYTEST) \
	--ignore-glob '*/test_python*' --ignore-glob '*/test_install*' \
	--ignore-glob '*/test_bench*' --ignore-glob '*/test_soak*' --ignore-glob '*/test_toolchains*' \
	-k 'not (python or test_c_examples or memory)'

# Reports go to files, since a test may expect a failure or never look at the status.
e2e-sanitized:
	$(MAKE) $(JOBS) $(SANITIZED) $(patsubst $(BUILD)/%,$(BUILD)/sanitized/%,\
		$(BUILD)/ipring $(E2E_PROGRAMS))
	reports=$$(mktemp -d) && chmod 1777 $$reports && trap 'rm -rf $$reports' EXIT && \
	export ASAN_OPTIONS=log_path=$$reports/asan && \
	export UBSAN_OPTIONS=log_path=$$reports/ubsan:print_stacktrace=1 && \
	$(call e2e_runs,$(E2E_SANITIZED)); \
	status=$$?; ! grep -rh '' $$reports && exit $$status

cycles: $(LIB_OBJECTS) $(CLI_OBJECTS)
	@$(PYTHON) -B tests/cycles.py $^

FILES = $(shell git ls-files --cached --others --exclude-standard $(1))
SHELL_SCRIPTS = $(shell grep -lE '^.!/.*(bin/| )(ba)?sh$$' $(call FILES))
LINTERS := $(BUILD)/linters/bin
# Versions format differently, and Debian 12 and 13 both have this one.
CLANG_FORMAT ?= clang-format-19

$(LINTERS)/ruff:
	$(PYTHON) -m venv $(BUILD)/linters
	$(LINTERS)/pip install -q 'ruff~=0.17.8' 'mypy~=1.11'

format: $(LINTERS)/ruff
	$(CLANG_FORMAT) -i $(call FILES,'*.c' '*.h')
	$(LINTERS)/ruff format -q

# In a second make, since the recipe's flags come from tools that may only now be installed.
lint:
	tests/packages test lint
	$(MAKE) --no-print-directory linters

# One file to each clang-tidy: with more, its va_list checker mistakes other calls for va_start.
linters:
	$(MAKE) $(JOBS) BUILD=$(BUILD)/strict WERROR=1 all python cycles
	$(MAKE) $(JOBS) $(LINTERS)/ruff $(SKELETONS)
	$(CLANG_FORMAT) --dry-run -Werror $(call FILES,'*.c' '*.h')
	echo $(filter-out %.bpf.c,$(call FILES,'*.c')) | xargs -n 1 -P $$(nproc) sh -c \
		'clang-tidy --quiet "$$@" -- $(LIB_CFLAGS) -Iuser/cli -Wno-unused-parameter \
		-isystem $(PYTHON_INCLUDE)' tidy
	clang-tidy --quiet $(call FILES,'*.bpf.c') -- $(BPF_CFLAGS) -Wno-unused-parameter
	$(LINTERS)/ruff check
	! grep -nE '^\s*(from|import) (test_|conftest)' $(call FILES,'*.py')  # share through support/
	$(LINTERS)/ruff format --check -q
	$(LINTERS)/mypy --strict --ignore-missing-imports --cache-dir $(BUILD)/mypy \
		$(filter-out tests/%,$(call FILES,'*.py' '*.pyi'))
	shellcheck $(SHELL_SCRIPTS)
