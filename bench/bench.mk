# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
.PHONY: bench picture

# In a network namespace and a cgroup namespace of its own, so that nothing hooks the machine's.
CONFINED_PYTHON = IPRING_BUILD=$(abspath $(BUILD)) $(PYTHON) -B tests/e2e/cgroups.py \
	unshare --net $(PYTHON) -B

# ONLY=word runs the scenes with that word in their name, and leaves docs/ alone.
bench:
	tests/packages bench
	$(MAKE) $(JOBS) all python $(BUILD)/bench/gopacket $(BUILD)/bench/decoder $(BUILD)/bench/reader
	$(CONFINED_PYTHON) bench/run.py $(ONLY)

$(BUILD)/bench/gopacket: bench/peers/gopacket.go
	GO111MODULE=off GOFLAGS= GOPATH=/usr/share/gocode go build -o $@ $<

$(BUILD)/bench/decoder: bench/peers/decoder.c $(BUILD)/libipring.a
	@mkdir -p $(@D)
	$(CC) $(BASE_CFLAGS) -Wno-unused-parameter $(CFLAGS) $^ $(LIB_LIBS) -o $@

$(BUILD)/bench/reader: bench/reader.c tests/unit/producer.h $(LIB_OBJECTS)
	@mkdir -p $(@D)
	$(CC) $(LIB_CFLAGS) -Wno-unused-parameter $(CFLAGS) $< $(LIB_OBJECTS) $(LIB_LIBS) -o $@

picture: all
	$(CONFINED_PYTHON) bench/picture.py
