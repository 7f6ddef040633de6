// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "prefetch.h"

#include "bytes.h"
#include "join_tables.h"
#include "record.h"

#define CACHED_FLOWS_MAX 1024
#define RECORDS_MAX	 96 /* more than a batch of headers has */

static void prefetch(const void *object, size_t size)
{
	for (size_t at = 0; at < size; at += CACHE_LINE)
		__builtin_prefetch((const char *)object + at);
}

/* Takes the packet for plain TCP or UDP, since a wrong guess does no harm. */
static struct tuple_entry **likely_bucket(struct tuples *tuples, const struct record *record)
{
	const bool ipv6 = RECORD_KIND(record->type) == RECORD_PACKET_IPV6;
	const size_t address_len = ipv6 ? 16 : 4;
	const size_t ports_at = record->link_len + (ipv6 ? IPV6_LEN : IPV4_MIN_LEN);
	const uint8_t *ports = (const uint8_t *)(record + 1) + ports_at;
	struct tuple tuple;

	if (record->length < ports_at + PORTS_LEN)
		return tuples->buckets;
	read_address(tuple.src, ports - 2 * address_len, ipv6);
	read_address(tuple.dst, ports - address_len, ipv6);
	tuple.rest = rest_word(load_be16(ports), load_be16(ports + 2), 0, ipv6);
	return tuples_bucket(tuples, &tuple);
}

void prefetch_tuples(struct tuples *tuples, const uint8_t *next, const uint8_t *end)
{
	struct tuple_entry **buckets[RECORDS_MAX];
	unsigned int count = 0;

	if (tuples->count <= CACHED_FLOWS_MAX)
		return;
	for (; next != end && count < RECORDS_MAX; count++) {
		const struct record *record = (const struct record *)next;

		buckets[count] = likely_bucket(tuples, record);
		__builtin_prefetch(buckets[count]);
		next += RECORD_SIZE(record->length);
	}
	for (unsigned int i = 0; i < count; i++)
		if (*buckets[i])
			prefetch(*buckets[i], sizeof(struct tuple_entry));
	for (unsigned int i = 0; i < count; i++)
		if (*buckets[i])
			prefetch(history_last(&(*buckets[i])->sockets)->holder,
				 sizeof(struct socket));
}
