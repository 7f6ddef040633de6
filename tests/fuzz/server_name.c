// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* The start of a TLS hello, and of an HTTP request. */
#include "decode/names.h"
#include "fuzz.h"
#include "hello.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static typeof(read_hello_name) *const readers[] = { read_hello_name, read_request_name };
	char name[IPRING_SERVER_NAME_SIZE], last_name[IPRING_SERVER_NAME_SIZE];

	for (size_t i = 0; i < ARRAY_SIZE(readers) && size <= HELLO_MAX; i++) {
		assert(readers[i](data, size, true, last_name));
		assert(strlen(last_name) < sizeof(last_name));
		assert(!readers[i](data, size, false, name) || !strcmp(name, last_name));
	}
	return 0;
}
