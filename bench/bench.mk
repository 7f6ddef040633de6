# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
.PHONY: bench picture

# ONLY=word runs the scenes with that word in their name, and leaves docs/ alone.
bench:
	tests/packages bench
	$(MAKE) $(JOBS) all python $(BUILD)/bench/gopacket $(BUILD)/bench/decoder $(BUILD)/bench/reader
	IPRING_BUILD=$(abspath $(BUILD)) unshare --net $(PYTHON) -B bench/run.py $(ONLY)

$(BUILD)/bench/gopacket: bench/peers/gopacket.go
	GO111MODULE=off GOFLAGS= GOPATH=/usr/share/gocode go build -o $@ $<

$(BUILD)/bench/decoder: bench/peers/decoder.c $(BUILD)/libipring.a
	@mkdir -p $(@D)
	$(CC) $(BASE_CFLAGS) -Wno-unused-parameter $(CFLAGS) $^ $(LIB_LIBS) -o $@

$(BUILD)/bench/reader: bench/reader.c tests/unit/producer.h $(LIB_OBJECTS)
	@mkdir -p $(@D)
	$(CC) $(LIB_CFLAGS) -Wno-unused-parameter $(CFLAGS) $< $(LIB_OBJECTS) $(LIB_LIBS) -o $@

picture: all
	IPRING_BUILD=$(abspath $(BUILD)) unshare --net $(PYTHON) -B bench/picture.py
