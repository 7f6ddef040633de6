# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
.PHONY: bench picture rustnet

# In a network namespace and a cgroup namespace of its own, so that nothing hooks the machine's.
CONFINED_PYTHON = IPRING_BUILD=$(abspath $(BUILD)) $(PYTHON) -B tests/e2e/support/cgroups.py \
	unshare --net $(PYTHON) -B

# ONLY='word|word' chooses scenes by name. WRITE=1 renews their rows in docs/, as a whole run does.
# Each scene is run RUNS times, with DURATION seconds of traffic.
bench: export ONLY ?=
bench: export WRITE ?= $(if $(ONLY),,1)
bench: export RUNS ?= 3
bench: export DURATION ?= 1.5
bench:
	tests/packages bench
	$(MAKE) $(JOBS) all python $(addprefix $(BUILD)/bench/,gopacket decoder reader sockets) \
		$(BUILD)/examples/gopacket
	PATH="$$PATH:$(abspath $(BUILD))/bench/rustnet/bin" $(CONFINED_PYTHON) bench/run.py

# Debian has no rustnet, and building it takes minutes. Until then, its rows say "skipped".
rustnet:
	command -v rustnet || cargo install --locked --root $(BUILD)/bench/rustnet rustnet-monitor@1.7.0

$(BUILD)/bench/sockets: bench/sockets.c
	@mkdir -p $(@D)
	$(CC) $(BASE_CFLAGS) $(CFLAGS) $< -o $@

GO_BUILD = GO111MODULE=off GOFLAGS= GOPATH=/usr/share/gocode go build

$(BUILD)/bench/gopacket: bench/peers/gopacket.go
	$(GO_BUILD) -o $@ $<

$(BUILD)/examples/gopacket: examples/gopacket.go
	CGO_ENABLED=0 $(GO_BUILD) -o $@ $<

$(BUILD)/bench/decoder: bench/peers/decoder.c $(BUILD)/libipring.a
	@mkdir -p $(@D)
	$(CC) $(BASE_CFLAGS) -Wno-unused-parameter $(CFLAGS) $^ $(LIB_LIBS) -o $@

$(BUILD)/bench/reader: bench/reader.c tests/unit/producer.h $(LIB_OBJECTS)
	@mkdir -p $(@D)
	$(CC) $(LIB_CFLAGS) -Wno-unused-parameter $(CFLAGS) $< $(LIB_OBJECTS) $(LIB_LIBS) -o $@

picture: all
	$(CONFINED_PYTHON) bench/picture.py
