// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "file.h"

#include <errno.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "container_id.h"
#include "hex_word.h"
#include "macros.h"
#include "owner_copy.h"
#include "pcapng.h"

/* Past this, all are forgotten: an owner that comes again is made anew from its comment. */
#define KNOWN_BYTES_MAX (16 << 20)

struct told_cgroup {
	struct ipring_owner *keys; /* with only cgroup, container and hostname; or NULL */
	uint64_t number;	   /* counts all that the file has told, from 1 */
	uint32_t tag;
};

struct known_owner {
	struct comment key; /* the comment, up to the connection */
	struct owner *owner;
	uint64_t cgroup_number; /* of what its slot held when the owner was last checked */
	uint32_t pid, uid, tag;
	bool has_tag;
	char comm[PCAPNG_COMM_MAX + 1];
	char text[];
};

/* Each digit's value plus 1, so that any other byte has 0. */
static const uint8_t digit_values[256] = {
	['0'] = 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, ['a'] = 11, 12, 13, 14, 15, 16,
};

static unsigned int digit_value(char digit)
{
	return digit_values[(uint8_t)digit] - 1U;
}

static void skip(struct comment *rest, size_t len)
{
	rest->text += len;
	rest->len -= len;
}

/* Takes the label and the value after it, which reaches to the next space. */
static bool take_field(struct comment *rest, const char *label, struct comment *value)
{
	size_t label_len = strlen(label);
	const char *space;

	if (rest->len < label_len || memcmp(rest->text, label, label_len) != 0)
		return false;
	skip(rest, label_len);
	space = memchr(rest->text, ' ', rest->len);
	*value = (struct comment){ rest->text, space ? (size_t)(space - rest->text) : rest->len };
	skip(rest, value->len);
	return true;
}

static bool parse_u32(struct comment value, unsigned int base, uint32_t *number)
{
	uint64_t sum = 0;

	for (size_t at = 0; at < value.len; at++) {
		sum = sum * base + digit_value(value.text[at]);
		if (digit_value(value.text[at]) >= base || sum > UINT32_MAX)
			return false;
	}
	*number = sum;
	return value.len;
}

/* Undoes \xNN. to has room for max bytes and a NUL. */
static bool unescape(struct comment value, char *to, size_t max)
{
	for (; value.len; max--) {
		unsigned int byte = (uint8_t)*value.text;

		if (byte == '\\') {
			if (value.len < 4 || value.text[1] != 'x' ||
			    (digit_value(value.text[2]) | digit_value(value.text[3])) > 0xf)
				return false;
			byte = digit_value(value.text[2]) << 4 | digit_value(value.text[3]);
			skip(&value, 3);
		}
		if (!byte || !max)
			return false;
		*to++ = (char)byte;
		skip(&value, 1);
	}
	*to = '\0';
	return true;
}

static bool parse_owner(struct comment rest, struct known_owner *known)
{
	struct comment value;

	if (!take_field(&rest, PCAPNG_OWNER_COMMENT, &value) || !parse_u32(value, 10, &known->pid))
		return false;
	if (!take_field(&rest, PCAPNG_OWNER_COMM, &value) ||
	    !unescape(value, known->comm, PCAPNG_COMM_MAX))
		return false;
	known->uid = IPRING_NO_UID;
	if (take_field(&rest, PCAPNG_OWNER_UID, &value) && !parse_u32(value, 10, &known->uid))
		return false;
	/* This one is for people. The cgroup has the whole id. */
	take_field(&rest, PCAPNG_OWNER_CONTAINER, &value);
	known->has_tag = take_field(&rest, PCAPNG_OWNER_TAG, &value);
	return !rest.len && (!known->has_tag || parse_u32(value, 16, &known->tag));
}

static bool cut_suffix(struct comment *comment, const char *suffix)
{
	size_t len = strlen(suffix);

	if (comment->len < len || memcmp(comment->text + comment->len - len, suffix, len) != 0)
		return false;
	comment->len -= len;
	return true;
}

/* Takes the last field, which alone differs between the packets of one owner, off the comment. */
static bool cut_connection(struct comment *comment, struct stored_owner *found)
{
	const char *digits;
	uint32_t high, low;

	if (comment->len < PCAPNG_CONNECTION_DIGITS)
		return false;
	comment->len -= PCAPNG_CONNECTION_DIGITS;
	digits = comment->text + comment->len;
	if (!get_hex_word(digits, &high) || !get_hex_word(digits + HEX_WORD_DIGITS, &low))
		return false;
	found->connection = (uint64_t)high << 32 | low;
	found->from_owner = cut_suffix(comment, PCAPNG_OWNER_FROM);
	return found->connection && (found->from_owner || cut_suffix(comment, PCAPNG_OWNER_TO));
}

/* A struct known_owner begins with its key. */
static int compare_keys(const void *first, const void *second)
{
	const struct comment *a = first, *b = second;

	if (a->len != b->len)
		return a->len < b->len ? -1 : 1;
	return memcmp(a->text, b->text, a->len);
}

static void free_known(void *known)
{
	owner_release(((struct known_owner *)known)->owner);
	free(known);
}

static void forget_all(struct file_owners *owners)
{
	tdestroy(owners->known, free_known);
	owners->known = owners->last = NULL;
	owners->known_bytes = 0;
}

/* Sets owners->last, to NULL if the comment is not an owner's. */
static int find_or_add(struct file_owners *owners, struct comment key)
{
	struct known_owner **node, parsed = { 0 }, *known;

	if (unlikely(owners->known_bytes > KNOWN_BYTES_MAX))
		forget_all(owners);
	node = tfind(&key, &owners->known, compare_keys);
	owners->last = node ? *node : NULL;
	if (node || !parse_owner(key, &parsed))
		return 0;
	known = malloc(sizeof(*known) + key.len);
	if (!known)
		return -ENOMEM;
	*known = parsed;
	known->key = (struct comment){ memcpy(known->text, key.text, key.len), key.len };
	if (!tsearch(known, &owners->known, compare_keys)) {
		free(known);
		return -ENOMEM;
	}
	owners->known_bytes += sizeof(*known) + key.len;
	owners->last = known;
	return 0;
}

/* Sets *key if the comment goes on with this label. Returns false if its value is damaged. */
static bool take_key(struct comment *rest, const char *label, char *room, size_t max,
		     const char **key)
{
	struct comment value;

	if (!take_field(rest, label, &value))
		return true;
	*key = room;
	return value.len && unescape(value, room, max);
}

/* A damaged path empties the slot, so that no packet gets the cgroup that was there before. */
static int tell_cgroup(struct file_owners *owners, uint32_t tag, struct comment comment)
{
	struct told_cgroup *told = &owners->cgroups[tag % PCAPNG_CGROUP_SLOTS];
	char path[PCAPNG_CGROUP_MAX + 1], container[CONTAINER_ID_LEN + 1] = "";
	char hostname[PCAPNG_HOSTNAME_MAX + 1];
	struct ipring_owner keys = { .cgroup = path };
	struct comment value;

	free(told->keys);
	*told = (struct told_cgroup){ .number = ++owners->cgroups_told, .tag = tag };
	if (!take_field(&comment, PCAPNG_CGROUP_COMMENT, &value) ||
	    !unescape(value, path, PCAPNG_CGROUP_MAX) ||
	    !take_key(&comment, PCAPNG_OWNER_CONTAINER, container, CONTAINER_ID_LEN,
		      &keys.container) ||
	    !take_key(&comment, PCAPNG_CGROUP_HOSTNAME, hostname, PCAPNG_HOSTNAME_MAX,
		      &keys.hostname))
		return 0;
	if (comment.len || container[strspn(container, CONTAINER_NAME_BYTES)])
		return 0;
	told->keys = malloc(owner_copy_size(&keys));
	if (!told->keys)
		return -ENOMEM;
	owner_copy(told->keys, &keys);
	return 0;
}

static bool is_as_told(const struct ipring_owner *owner, const struct ipring_owner *told)
{
	return !strcmp(owner->cgroup, told->cgroup) &&
	       !strcmp(owner->hostname ?: "", told->hostname ?: "") &&
	       (*told->cgroup || !strcmp(owner->container ?: "", told->container ?: ""));
}

/* Makes the owner, or makes it again if its tag has come to stand for another cgroup. */
static int update_owner(struct file_owners *owners, struct known_owner *known,
			const struct told_cgroup *told)
{
	struct ipring_owner keys = { .cgroup = "" };

	if (known->has_tag && told->keys && told->tag == known->tag)
		keys = *told->keys;
	else
		owners->lacks_cgroup |= known->has_tag;
	known->cgroup_number = told->number;
	if (known->owner && is_as_told(&known->owner->shown, &keys))
		return 0;
	owner_release(known->owner);
	keys.pid = known->pid;
	keys.uid = known->uid;
	keys.comm = known->comm;
	known->owner = owner_with_keys(owners->choice, keys);
	owners->known_bytes += sizeof(struct owner) + owner_keys_size(&keys);
	owners->seen = true;
	return known->owner ? 0 : -ENOMEM;
}

int file_owners_read(struct file_owners *owners, struct comment owner, struct comment cgroup,
		     struct stored_owner *found)
{
	const struct told_cgroup *told;
	struct known_owner *known;
	int err = 0;

	if (!cut_connection(&owner, found))
		return 0;
	if (!owners->last || compare_keys(owners->last, &owner))
		err = find_or_add(owners, owner);
	known = owners->last;
	if (err || !known)
		return err;
	if (unlikely(!owners->cgroups))
		owners->cgroups = calloc(PCAPNG_CGROUP_SLOTS, sizeof(*owners->cgroups));
	if (!owners->cgroups)
		return -ENOMEM;
	if (unlikely(cgroup.text) && known->has_tag)
		err = tell_cgroup(owners, known->tag, cgroup);
	told = &owners->cgroups[known->tag % PCAPNG_CGROUP_SLOTS];
	if (!err && unlikely(!known->owner || known->cgroup_number != told->number))
		err = update_owner(owners, known, told);
	if (!err)
		found->owner = &known->owner->shown;
	return err;
}

void file_owners_free(struct file_owners *owners)
{
	forget_all(owners);
	for (size_t slot = 0; owners->cgroups && slot < PCAPNG_CGROUP_SLOTS; slot++)
		free(owners->cgroups[slot].keys);
	free(owners->cgroups);
}
