# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
DATADIR := $(PREFIX)/share
FUNCTIONS = $(shell grep -A1 ^IPRING_API include/ipring.h | grep -oP 'ipring_\w+(?=\x28\w)')
SHARED_LIBRARY := libipring.so.$(VERSION)

# Commands have their pages in section 1, and what they share is in section 7.
COMMAND_PAGES := ipring $(addprefix ipring-,attach read top flows drops bench detach)
TOPIC_PAGES := $(filter-out $(COMMAND_PAGES),$(basename $(notdir $(wildcard docs/ipring-*.md))))
MAN_PAGES := $(COMMAND_PAGES:%=man1/%.1) man3/libipring.3 $(TOPIC_PAGES:%=man7/%.7)

# Each is SOURCE:DESTINATION.
PROGRAMS := $(BUILD)/ipring:$(PREFIX)/bin/ipring
DATA := $(BUILD)/libipring.so:$(LIBDIR)/$(SHARED_LIBRARY) \
	$(BUILD)/libipring.a:$(LIBDIR)/libipring.a \
	$(BUILD)/ipring.pc:$(LIBDIR)/pkgconfig/ipring.pc \
	include/ipring.h:$(PREFIX)/include/ipring.h \
	$(foreach page,$(MAN_PAGES),$(BUILD)/$(page):$(DATADIR)/man/$(page)) \
	packaging/ipring.bash:$(DATADIR)/bash-completion/completions/ipring \
	packaging/ipring.zsh:$(or $(ZSHDIR),$(DATADIR)/zsh/site-functions)/_ipring
LINKS = $(SHARED_LIBRARY):$(LIBDIR)/$(SONAME) $(SONAME):$(LIBDIR)/libipring.so \
	$(foreach name,$(FUNCTIONS),libipring.3:$(DATADIR)/man/man3/$(name).3)
each = set -e; for pair in $(1); do from=$${pair%%:*} to="$(DESTDIR)$${pair\#*:}"; $(2); done

.PHONY: install uninstall static deb $(BUILD)/ipring.pc

install: all $(BUILD)/ipring.pc $(MAN_PAGES:%=$(BUILD)/%)
	@$(call each,$(PROGRAMS),install -vD $$from "$$to")
	@$(call each,$(DATA),install -vD -m 644 $$from "$$to")
	@$(call each,$(LINKS),ln -sf $$from "$$to")
	$(if $(DESTDIR),,-PATH="$$PATH:/sbin" ldconfig)

uninstall:
	@$(call each,$(PROGRAMS) $(DATA) $(LINKS),rm -f "$$to")

$(BUILD)/ipring.pc: packaging/ipring.pc.in
	@mkdir -p $(@D)
	sed 's|@PREFIX@|$(PREFIX)|; s|@LIBDIR@|$(LIBDIR:$(PREFIX)/%=$${prefix}/%)|; s|@VERSION@|$(VERSION)|; s|@LIBS@|$(LIB_LIBS)|' $< >$@

# A page of docs/ becomes a man page: its title line is the NAME, and its headings the sections.
# A link leaves its text, which names the page or the section. Tables are not justified, which
# fails in a narrow column.
$(foreach page,$(MAN_PAGES),$(eval $(BUILD)/$(page): docs/$(basename $(notdir $(page))).md))
$(MAN_PAGES:%=$(BUILD)/%):
	@mkdir -p $(@D)
	sed -E '1s/^# ([a-z-]+): /## Name\n\n\1 - /; s/\[([^][]+)\]\([a-z.#-]+\)/**\1**/g' $< | \
		sed -E 's/^## (.*)/# \U\1/; s/^###/##/' | \
		lowdown -s -Tman --out-no-smarty -M title=$(basename $(@F)) -M section=$(subst .,,$(suffix $@)) \
		-M source="ipring $(VERSION)" -M date=$$(date -ur $< +%F) | \
		sed "1s/.*/'\\\\\" t/" | sed 's/^\.TS$$/.na\n&/; s/^\.TE$$/&\n.ad/' >$@

static: $(BUILD)/static/ipring

# The library refers to these weakly, which alone takes nothing out of an archive.
NETTLE_SYMBOLS := nettle_aes128 nettle_gcm_aes128 nettle_hmac_sha256

# The linker warns of each function that may load a module of the C library; static.c sees to that.
$(BUILD)/static/ipring: packaging/static.c $(CLI_OBJECTS) $(SHARED_OBJECTS) $(BUILD)/libipring.a
	@mkdir -p $(@D)
	$(CC) $(BASE_CFLAGS) $(CFLAGS) $(LDFLAGS) -static -s $^ -lpcap -lresolv \
		$(shell $(PKG_CONFIG) --static --libs libbpf $(LOADED_PACKAGES) $(CLI_PACKAGES)) \
		$(NETTLE_SYMBOLS:%=-u %) -lm -pthread -o $@

deb:
	rm -rf $(BUILD)/deb
	mkdir -p $(BUILD)/deb/ipring
	cp -r Makefile LICENSE README.md CHANGELOG.md vmlinux.h bpf docs examples include packaging user \
		packaging/debian $(BUILD)/deb/ipring
	cd $(BUILD)/deb/ipring && MAKEFLAGS= dpkg-buildpackage -b -us -uc -Jauto
	cp $(BUILD)/deb/*.deb $(BUILD)
