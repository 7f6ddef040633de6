// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* A packet's two comments, a line each. An owner that is read must come back from being written. */
#include "file/file.h"
#include "fuzz.h"
#include "write/pcapng_write.h"

#define EMPTY_BLOCK_LEN 16 /* a type, two lengths and the end of options */

static struct comment take_comment(const char **option)
{
	uint16_t head[2]; /* code, length */
	const char *text = *option + sizeof(head);

	memcpy(head, *option, sizeof(head));
	*option = text + PCAPNG_PADDED(head[1]);
	return (struct comment){ head[0] == PCAPNG_COMMENT ? text : NULL, head[1] };
}

static void write_and_read_back(const struct stored_owner *first)
{
	static struct owner_comments comments;
	const struct ipring_owner *was = first->owner;
	const struct ipring_packet packet = { .owner = was,
					      .connection = first->connection,
					      .from_owner = first->from_owner };
	char *block = malloc(EMPTY_BLOCK_LEN + owner_text(&comments, was)->room);
	const char *option = block + 2 * sizeof(uint32_t);
	struct file_owners owners = { .choice = &(struct owner_choice){ 0 } };
	struct stored_owner again = { 0 };
	struct comment owner;

	put_owner_comments(block, block + EMPTY_BLOCK_LEN, &comments, &packet);
	owner = take_comment(&option);
	file_owners_read(&owners, owner, take_comment(&option), &again);
	assert(again.owner && again.owner->pid == was->pid && again.owner->uid == was->uid);
	assert(!strcmp(again.owner->comm, was->comm) && !strcmp(again.owner->cgroup, was->cgroup));
	assert(!strcmp(again.owner->container ?: "", was->container ?: ""));
	assert(!strcmp(again.owner->hostname ?: "", was->hostname ?: ""));
	assert(again.connection == first->connection && again.from_owner == first->from_owner);
	file_owners_free(&owners);
	owner_choice_free(owners.choice);
	owner_comments_forget(&comments);
	free(block);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct owner_choice choice;
	struct file_owners owners = { .choice = &choice };
	struct comment owner = { (const char *)data, size }, cgroup = { 0 };
	const char *line_end = memchr(data, '\n', size);
	struct stored_owner found = { 0 };

	if (line_end)
		owner.len = line_end - owner.text;
	if (line_end && size - owner.len > strlen(PCAPNG_CGROUP_COMMENT))
		cgroup = (struct comment){ line_end + 1, size - owner.len - 1 };
	file_owners_read(&owners, owner, cgroup, &found);
	if (found.owner)
		write_and_read_back(&found);
	file_owners_free(&owners);
	return 0;
}
