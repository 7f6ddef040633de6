# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
.PHONY: bench picture

# ONLY=word runs the scenes with that word in their name, and leaves docs/ alone.
bench:
	tests/packages bench
	$(MAKE) $(JOBS) all python $(BUILD)/bench/gopacket $(BUILD)/bench/decoder
	IPRING_BUILD=$(abspath $(BUILD)) unshare --net $(PYTHON) -B bench/run.py $(ONLY)

$(BUILD)/bench/gopacket: bench/peers/gopacket.go
	GO111MODULE=off GOFLAGS= GOPATH=/usr/share/gocode go build -o $@ $<

$(BUILD)/bench/decoder: bench/peers/decoder.c $(BUILD)/libipring.a
	@mkdir -p $(@D)
	$(CC) $(BASE_CFLAGS) -Wno-unused-parameter $(CFLAGS) $^ $(LIB_LIBS) -o $@

picture: all
	IPRING_BUILD=$(abspath $(BUILD)) unshare --net $(PYTHON) -B bench/picture.py
