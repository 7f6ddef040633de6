# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
VERSION := $(shell sed -n 's/.*define IPRING_VERSION "\(.*\)"/\1/p' include/ipring.h)
SONAME := libipring.so.0
BUILD ?= build

CLANG ?= clang
OBJCOPY ?= objcopy
BPFTOOL ?= $(shell PATH="$$PATH:/usr/sbin" command -v bpftool || echo bpftool)
PKG_CONFIG ?= pkg-config
# The distribution's, which has the modules that the distribution's packages install.
PYTHON ?= /usr/bin/python3

CFLAGS ?= -O2 -g
WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wno-format-nonliteral -Wmissing-prototypes \
	$(if $(WERROR),-Werror)
LIB_PACKAGES := libbpf libnl-3.0 libpcap libzstd zlib
# Not linked: the library loads it when server names are asked for.
LOADED_PACKAGES := nettle
CLI_PACKAGES := libcap-ng libnl-3.0 libzstd ncursesw zlib
include_flags = $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags-only-I $(1)))
# These survive the user's CFLAGS. Only the library may see the library's own headers.
# Vectorizing joins loads of fields that were just stored one by one, which stalls the CPU.
BASE_CFLAGS = -fno-tree-slp-vectorize -std=gnu11 -D_GNU_SOURCE -Iinclude $(WARNINGS)
LIB_CFLAGS = $(BASE_CFLAGS) -fPIC -fvisibility=hidden -Iuser/lib -Iuser/common -Ibpf -isystem $(BUILD) \
	$(call include_flags,$(LIB_PACKAGES) $(LOADED_PACKAGES))
CLI_CFLAGS = $(BASE_CFLAGS) -fno-math-errno -Iuser/cli -Iuser/common $(call include_flags,$(CLI_PACKAGES))
BPF_CFLAGS = -target bpf -mcpu=v3 -O2 -g -std=gnu11 -I. -Wall -Wextra $(if $(WERROR),-Werror) \
	-idirafter $(shell $(PKG_CONFIG) --variable=includedir libbpf) -fdebug-prefix-map=$(CURDIR)=.
LIB_LIBS = $(shell $(PKG_CONFIG) --libs $(LIB_PACKAGES)) -lresolv -pthread
# An optimized build needs nothing of libm, which would take 350 KiB of every capture's memory.
CLI_LIBS = $(shell $(PKG_CONFIG) --libs $(CLI_PACKAGES)) -lm -pthread

LIB_SOURCES := $(sort $(shell find user/lib -name '*.c'))
CLI_SOURCES := $(sort $(shell find user/cli -name '*.c'))
SKELETONS := $(patsubst bpf/%.bpf.c,$(BUILD)/%.skel.h,$(wildcard bpf/*.bpf.c))
# The library hides its copy of these, so the command links them too.
SHARED_OBJECTS := $(patsubst %.c,$(BUILD)/%.o,$(sort $(wildcard user/common/*.c)))
# The command and the Python module format packets. The library does not.
FORMAT_OBJECTS := $(patsubst %.c,$(BUILD)/%.o,$(sort $(wildcard user/common/format/*.c)))
LIB_OBJECTS := $(LIB_SOURCES:%.c=$(BUILD)/%.o) $(SHARED_OBJECTS)
CLI_OBJECTS := $(CLI_SOURCES:%.c=$(BUILD)/%.o) $(FORMAT_OBJECTS)

.PHONY: all run clean tools
.DELETE_ON_ERROR:

all: $(BUILD)/ipring $(BUILD)/libipring.a $(BUILD)/libipring.so

tools:
	@CC="$(CC)" CLANG="$(CLANG)" BPFTOOL="$(BPFTOOL)" PKG_CONFIG="$(PKG_CONFIG)" \
		packaging/check-tools $(LIB_PACKAGES) $(LOADED_PACKAGES) $(CLI_PACKAGES)

$(SKELETONS:.skel.h=.bpf.o): $(BUILD)/%.o: bpf/%.c $(wildcard bpf/*.h bpf/*/*.h) vmlinux.h | tools
	@mkdir -p $(@D)
	$(CLANG) $(BPF_CFLAGS) -c $< -o $@.debug
	$(BPFTOOL) gen object $@ $@.debug

$(SKELETONS): $(BUILD)/%.skel.h: $(BUILD)/%.bpf.o
	$(BPFTOOL) gen skeleton $< name $*_bpf > $@

$(BUILD)/user/lib/live/drops.o: $(BUILD)/drops.skel.h
$(BUILD)/user/lib/live/loader.o: $(BUILD)/ipring.skel.h
$(BUILD)/user/lib/owner/children.o: $(BUILD)/children.skel.h
$(BUILD)/user/lib/owner/nat.o: $(BUILD)/nat.skel.h
$(BUILD)/user/lib/owner/socket_events.o: $(BUILD)/owners.skel.h

$(LIB_OBJECTS) $(FORMAT_OBJECTS): $(BUILD)/%.o: %.c | tools
	@mkdir -p $(@D)
	$(CC) $(LIB_CFLAGS) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c $< -o $@

$(BUILD)/user/cli/%.o: user/cli/%.c | tools
	@mkdir -p $(@D)
	$(CC) $(CLI_CFLAGS) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c $< -o $@

# Link-time optimization must end in the archive, since objcopy can hide names only in machine code.
# gcc has to be told so. clang does it by itself, with a linker that can read its objects.
FINISH_LTO = $(if $(filter -flto%,$(CC) $(CFLAGS)),$(filter-out -fsanitize=%,$(CFLAGS)) \
	$(if $(findstring clang,$(shell $(CC) --version)),$(filter -fuse-ld=%,$(LDFLAGS)),\
	-flinker-output=nolto-rel))

# One object, so that the library's inner names cannot clash with a program's.
$(BUILD)/libipring.a: $(LIB_OBJECTS)
	$(CC) $(FINISH_LTO) -r -nostdlib $^ -o $(BUILD)/libipring.o
	$(OBJCOPY) --localize-hidden $(BUILD)/libipring.o
	$(AR) rcs $@ $(BUILD)/libipring.o

$(BUILD)/libipring.so: $(LIB_OBJECTS) user/lib/libipring.map
	$(CC) -shared $(CFLAGS) $(LDFLAGS) -Wl,-soname,$(SONAME) -Wl,--no-undefined \
		-Wl,--version-script=user/lib/libipring.map $(LIB_OBJECTS) $(LIB_LIBS) -o $@
	ln -sf libipring.so $(BUILD)/$(SONAME)

$(BUILD)/ipring: $(CLI_OBJECTS) $(SHARED_OBJECTS) $(BUILD)/libipring.a
	$(CC) $(CFLAGS) $(LDFLAGS) $^ -Wl,--as-needed $(CLI_LIBS) $(LIB_LIBS) -o $@

run:
	@tests/packages build
	@$(MAKE) --no-print-directory -s -j$$(nproc) all
	@$(BUILD)/ipring attach $(or $(IFACE),any) $(ARGS)

clean:
	rm -rf $(BUILD)

include $(wildcard */*.mk tests/*/*.mk)
-include $(LIB_OBJECTS:.o=.d) $(CLI_OBJECTS:.o=.d)
