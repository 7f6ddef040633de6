// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "section.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/utsname.h>

/* A longer filter is stored with the first interface only. */
#define REPEATED_FILTER_MAX 1024

static uint64_t count_unwritten(struct output *output, size_t written, size_t len)
{
	size_t whole_len;

	return count_packets_after(output->buffer, len, written, &whole_len);
}

/* Returns the interface's id in this file. */
static uint32_t put_interface(struct section *section, const struct ipring_interface *iface)
{
	struct interface_block block = { .name = iface->name,
					 .comment = *section->host ? section->host : NULL,
					 .annotation = iface->annotation,
					 .link_type = section->link_type,
					 .snaplen = section->snaplen };

	if (section->filter &&
	    (!section->interfaces_in_file || strlen(section->filter) <= REPEATED_FILTER_MAX))
		block.filter = section->filter;
	section_commit(section, put_interface_block(section->output.cursor, &block));
	return section->interfaces_in_file++;
}

static void describe(struct section *section, const struct ipring_interface *iface,
		     struct described *entry)
{
	bool renamed = iface->instance && iface->instance == entry->instance;

	if (!entry->serial) {
		entry->previous = section->last_described;
		section->last_described = iface->slot + 1;
	}
	if (entry->last_serial != iface->serial && !renamed)
		entry->drops_told = 0;
	entry->serial = entry->last_serial = iface->serial;
	entry->instance = iface->instance;
	entry->id = put_interface(section, iface);
}

static bool add_slots(struct section *section, uint32_t count)
{
	struct described *slots = reallocarray(section->slots, count, sizeof(*slots));

	if (!slots) {
		section->output.error = -ENOMEM;
		return false;
	}
	memset(slots + section->slot_count, 0, (count - section->slot_count) * sizeof(*slots));
	section->slots = slots;
	section->slot_count = count;
	return true;
}

struct described *section_describe(struct section *section, const struct ipring_interface *iface)
{
	if ((iface->slot >= section->slot_count || !section->slots) &&
	    !add_slots(section, 2 * iface->slot + 1))
		return NULL;
	describe(section, iface, &section->slots[iface->slot]);
	return &section->slots[iface->slot];
}

bool section_expect_owners(struct section *section)
{
	section->owners = calloc(1, sizeof(*section->owners));
	if (!section->owners)
		section->output.error = -ENOMEM;
	return section->owners;
}

void section_put_annotations(struct section *section)
{
	const struct ipring_annotation *next;

	while ((next = ipring_next_annotation(section->capture, section->last_annotation))) {
		if (next->block_type != PCAPNG_SECTION)
			output_commit(&section->output,
				      put_annotation_block(section->output.cursor, next));
		section->last_annotation = next;
	}
}

void section_put_commented_packet(struct section *section, const struct ipring_packet *packet)
{
	const struct described *entry = section_entry(section, packet->iface);
	char *start, *end;

	if (!entry || (packet->owner && !section->owners)) {
		section->output.lost++;
		return;
	}
	/* Wireshark decrypts only the packets that follow their secrets. */
	if (unlikely(packet->annotation))
		section_put_annotations(section);
	start = section->output.cursor;
	end = put_packet_block(start, entry->id, section->link_type, packet);
	if (unlikely(packet->annotation))
		end = put_packet_annotation(start, end, packet->annotation);
	if (packet->owner)
		end = put_owner_comments(start, end, section->owners, packet);
	section_commit(section, end);
}

/* Finds the interfaces that the drops since the last file belong to, and returns the remainder. */
static uint64_t share_out_drops(struct section *section, uint32_t interfaces_max)
{
	uint64_t total = section->dropped ? *section->dropped : stats_of(section->capture).dropped;
	uint64_t untold = total - section->drops_told;
	const struct ipring_interface *iface = NULL;

	section->drops_told += untold;
	while (untold && !section->dropped && interfaces_max-- &&
	       (iface = ipring_next_interface(section->capture, iface))) {
		struct described *entry;
		uint64_t dropped = 0;

		ipring_interface_dropped(section->capture, iface, &dropped);
		entry = dropped ? section_entry(section, iface) : NULL;
		if (!entry || dropped <= entry->drops_told)
			continue;
		entry->drops_in_file = MIN(dropped - entry->drops_told, untold);
		entry->drops_told += entry->drops_in_file;
		untold -= entry->drops_in_file;
	}
	return untold;
}

static void put_drops(struct section *section, uint32_t id, uint64_t drops)
{
	section_commit(section,
		       put_statistics_block(section->output.cursor, id, wall_clock_ns(), drops));
}

/* With one block of statistics for each interface: Wireshark shows no drops if there are more. */
void section_end(struct section *section, uint32_t interfaces_max)
{
	uint64_t remainder = share_out_drops(section, interfaces_max);

	section_put_annotations(section);
	while (section->last_described) {
		struct described *entry = &section->slots[section->last_described - 1];

		put_drops(section, entry->id, entry->drops_in_file);
		entry->serial = entry->drops_in_file = 0;
		section->last_described = entry->previous;
	}
	/*
	 * A nameless interface takes the drops of those that are gone. A file without any interface
	 * gets it too, since libpcap would not open that file.
	 */
	if (remainder || !section->interfaces_in_file)
		put_drops(section, put_interface(section, &(struct ipring_interface){ .name = "" }),
			  remainder);
	output_flush(&section->output);
}

void section_begin(struct section *section, const char *comment)
{
	char *start = section->output.cursor, *end = put_section_block(start, comment);
	const struct ipring_annotation *annotation = NULL;

	section->file_bytes = end - start;
	section->interfaces_in_file = 0;
	section->last_annotation = NULL;
	if (section->owners)
		owner_comments_forget(section->owners);
	while ((annotation = ipring_next_annotation(section->capture, annotation)))
		if (annotation->block_type == PCAPNG_SECTION)
			end = put_block_options(start, end, annotation);
	output_commit(&section->output, end);
	section_put_annotations(section);
}

/* Clones share a machine id, and strangers may share a host name. A hash reveals neither. */
void section_name_host(struct section *section, const char *netns)
{
	FILE *file = fopen("/etc/machine-id", "re");
	struct utsname system = { 0 };
	char machine_id[32] = { 0 };
	uint64_t hash = PCAPNG_HASH_START;

	if (file) {
		hash = pcapng_hash(hash, machine_id,
				   fread(machine_id, 1, sizeof(machine_id), file));
		fclose(file);
	}
	uname(&system);
	hash = pcapng_hash(hash, system.nodename, strlen(system.nodename) + 1);
	if (netns)
		hash = pcapng_hash(hash, netns, strlen(netns));
	snprintf(section->host, sizeof(section->host), PCAPNG_HOST_COMMENT "%016" PRIx64, hash);
}

void section_init(struct section *section, const char *name)
{
	*section = (struct section){ .output = { .name = name, .count_lost = count_unwritten } };
}

void section_free(struct section *section)
{
	output_close(&section->output);
	free(section->slots);
	if (section->owners)
		owner_comments_forget(section->owners);
	free(section->owners);
}
