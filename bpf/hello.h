/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * A hello is a message in which a client names its server: a TLS ClientHello, or the head of an
 * HTTP request. Both sides of the ring tell one by the first bytes of a TCP segment.
 */
#ifndef IPRING_HELLO_H
#define IPRING_HELLO_H

#ifndef __VMLINUX_H__
#include <linux/types.h>
#endif

/* So much of each is looked at. */
#define HELLO_MAX   16384
#define REQUEST_MAX 8192

#define TLS_HANDSHAKE	     22
#define TLS_RECORD_LEN	     5 /* type, version and length */
#define TLS_CLIENT_HELLO     1
#define HANDSHAKE_HEADER_LEN 4 /* type and length */

/* So many bytes tell whether a hello begins. */
#define HELLO_START_LEN 8

/* A load balancer may put a PROXY header before either. */
enum hello_kind { HELLO_NONE, HELLO_TLS, HELLO_HTTP, HELLO_PROXY };

#define PROXY_V2_START 0x0d0a0d0a000d0a51ULL

/* clang-format off */
/* As far as they fit in eight bytes. */
#define HTTP_METHODS(METHOD) \
	METHOD("GET ") METHOD("POST ") METHOD("HEAD ") METHOD("PUT ") \
	METHOD("DELETE ") METHOD("OPTIONS ") METHOD("PATCH ") METHOD("CONNECT ") \
	METHOD("TRACE ") METHOD("QUERY ") METHOD("PURGE ") METHOD("PROPFIND") \
	METHOD("PROPPATC") METHOD("MKCOL ") METHOD("COPY ") METHOD("MOVE ") \
	METHOD("LOCK ") METHOD("UNLOCK ") METHOD("REPORT ") METHOD("SEARCH ")
/* clang-format on */

#define LETTER(text, at) ((__u64)(text "\0\0\0\0")[at] << (56 - 8 * (at)))
#define OR_BEGINS_WITH(text)                                                                    \
	|| (start ^ (LETTER(text, 0) | LETTER(text, 1) | LETTER(text, 2) | LETTER(text, 3) |    \
		     LETTER(text, 4) | LETTER(text, 5) | LETTER(text, 6) | LETTER(text, 7))) >> \
				(72 - 8 * sizeof(text)) ==                                      \
			0

/* By the first three bytes: a TLS handshake record, PROXY 2 or, roughly, three capitals. */
static inline __attribute__((__always_inline__)) int may_begin_hello(__u64 start)
{
	return start >> 48 == (TLS_HANDSHAKE << 8 | 3) || (start >> 40 & 0xe0e0e0) == 0x404040 ||
	       start >> 40 == PROXY_V2_START >> 40;
}

/* start has the first eight of a segment's len bytes, the first on top, and zeros past the end. */
static inline __attribute__((__always_inline__)) enum hello_kind hello_kind_of(__u64 start,
									       __u64 len)
{
	if (!may_begin_hello(start))
		return HELLO_NONE;
	if (start >> 56 == TLS_HANDSHAKE) {
		if ((start >> 40 & 0xff) > 4)
			return HELLO_NONE;
		if (len <= TLS_RECORD_LEN || (start >> 16 & 0xff) == TLS_CLIENT_HELLO)
			return HELLO_TLS;
		return HELLO_NONE;
	}
	if (start == PROXY_V2_START OR_BEGINS_WITH("PROXY "))
		return HELLO_PROXY;
	return (0 HTTP_METHODS(OR_BEGINS_WITH)) ? HELLO_HTTP : HELLO_NONE;
}

/* The size of each side's table of connections whose hello is yet to come, or to end. */
#define HELLO_BUCKET_BITS 15

#endif
