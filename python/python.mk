# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
PYTHON_SOURCES := $(wildcard python/*.c)
PYTHON_LINKED = $(FORMAT_OBJECTS) $(BUILD)/user/common/fileio.o $(BUILD)/libipring.a
PYTHON_INCLUDE = $(shell $(PYTHON) -c "import sysconfig; print(sysconfig.get_path('include'))")
# setup.py asks for the module where its wheel is put together, with PYTHON set to pip's.
PYTHON_MODULE ?= $(BUILD)/python/ipring/_ipring.so

.PHONY: python wheel

python: $(PYTHON_MODULE)
	cp python/ipring/*.py* python/ipring/py.typed $(<D)

$(PYTHON_MODULE): $(PYTHON_SOURCES) $(wildcard python/*.h user/common/*.h user/common/*/*.h) $(PYTHON_LINKED)
	@mkdir -p $(@D)
	$(CC) $(BASE_CFLAGS) -Iuser/common -isystem $(PYTHON_INCLUDE) -shared -fPIC -fvisibility=hidden \
		$(CPPFLAGS) $(CFLAGS) $(LDFLAGS) $(PYTHON_SOURCES) $(PYTHON_LINKED) \
		-Wl,--exclude-libs,ALL $(LIB_LIBS) -pthread -o $@

wheel:
	$(PYTHON) -m pip wheel -q --no-build-isolation --no-deps -w $(BUILD) .
