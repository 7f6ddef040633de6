// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* The input is both a UDP payload and, since no mutation survives decryption, a packet's frames. */
#include "decode/quic_hello.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct gatherer *gatherer = gatherer_new(0);
	const struct stream stream = { 0 };
	char name[IPRING_SERVER_NAME_SIZE];
	struct partial_hello *hello;

	assert(!quic_load_crypto());
	if (quic_add_payload(gatherer, &stream, data, size, name))
		assert(strlen(name) < sizeof(name));
	hello = gather_begin(gatherer, &stream);
	if (quic_add_frames(hello, (struct quic_cursor){ data, data + size }, name))
		assert(strlen(name) < sizeof(name));
	gatherer_free(gatherer);
	return 0;
}
