/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* What NAT has turned into what, and when. It reads nothing from the kernel itself. */
#include <stdbool.h>
#include <stdint.h>

#include "nat/translation.h"

#define NAT_FORMS_MAX 4
/* A translation in use is reported each second, by the kernel's tick, which may be late. */
#define TRANSLATION_LIFETIME_NS 1200000000ULL

/* A log in which new translations overwrite the oldest. Zeroed, it is empty. */
struct nat_table {
	struct nat_record *records;
	uint64_t *buckets;
	uint64_t seeds[2];
	uint64_t count; /* of all that were ever added */
	uint64_t mask;
	uint64_t lifetime_ns; /* a translation holds this long, unless another replaces it */
	uint64_t last_ns;     /* none holds from then on */
	uint64_t lost_from_ns, lost_until_ns; /* some are missing between these */
};

/* The same packet on another side of NAT, going the same way. */
struct nat_form {
	struct tuple tuple;
	uint64_t since_ns;
	bool is_before_nat;
	bool is_reply;
};

struct lookup_key;

/* Takes at most size bytes. Returns 0 or a negative errno. */
int nat_table_init(struct nat_table *table, uint64_t size, uint64_t lifetime_ns);
void nat_table_free(struct nat_table *table);
void nat_table_add(struct nat_table *table, const struct translation *translation);
/* No time before forget_ns will be asked about. */
void nat_table_note_loss(struct nat_table *table, uint64_t from_ns, uint64_t until_ns,
			 uint64_t forget_ns);

/* If not, nat_forms() would find nothing. */
static inline bool nat_is_active(const struct nat_table *table, uint64_t boot_ns)
{
	return boot_ns < table->last_ns;
}

/* Finds the other forms that the key's tuple had at the key's time, and returns how many. */
unsigned int nat_forms(const struct nat_table *table, const struct lookup_key *key,
		       struct nat_form forms[NAT_FORMS_MAX]);

/* Whether NAT has given the key's tuple to a connection. A socket of the host may have it too. */
bool nat_has_made(const struct nat_table *table, const struct lookup_key *key);

/* Whether a socket of the host sees this tuple, while the interfaces see another. */
bool nat_hides(const struct nat_table *table, const struct tuple *tuple, uint64_t boot_ns);
