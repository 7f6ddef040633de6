// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* The start of a TCP stream, and of a hello without records. */
#include "decode/names.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char name[IPRING_SERVER_NAME_SIZE], last_name[IPRING_SERVER_NAME_SIZE];

	assert(read_stream_name(data, size, true, last_name) == HELLO_IS_OVER);
	assert(strlen(last_name) < sizeof(last_name));
	assert(read_stream_name(data, size, false, name) != HELLO_IS_OVER ||
	       !strcmp(name, last_name));
	assert(read_handshake_name(data, size, true, last_name));
	assert(!read_handshake_name(data, size, false, name) || !strcmp(name, last_name));
	return 0;
}
