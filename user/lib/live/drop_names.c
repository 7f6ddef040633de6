// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "drop_names.h"

#include <bpf/btf.h>
#include <errno.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "macros.h"
#include "run_once.h"

#define CORE_PREFIX    "SKB_DROP_REASON_"
#define SUBSYSTEM_MASK 0xffff0000

struct reason {
	uint32_t number;
	char name[IPRING_DROP_NAME_MAX + 1];
};

/* A healthy host frees such packets all the time, and nobody misses them. */
static bool is_routine(const char *name)
{
	static const char *const routine[] = {
		/* It was not discarded, or was a capture program's copy. */
		"SKB_NOT_DROPPED_YET", "SKB_CONSUMED", "PACKET_SOCK_ERROR",
		/* It was not for this host. */
		"OTHERHOST", "UNHANDLED_PROTO", "IPV6_NDISC_NS_OTHERHOST", "MAC_IEEE_MAC_CONTROL",
		/* It only repeated another. */
		"TCP_OLD_DATA", "TCP_OLD_SEQUENCE", "TCP_OLD_ACK", "TCP_OFOMERGE",
		"TCP_RFC7323_PAWS_ACK", "DUP_FRAG",
		/* The kernel's counter of a full accept queue has it, with those that send no
		   event. */
		"TCP_LISTEN_OVERFLOW",
		/* Its socket was closing. */
		"SOCKET_CLOSE", "QUEUE_PURGE", "TCP_CLOSE", "TCP_RESET"
	};

	for (size_t i = 0; i < ARRAY_SIZE(routine); i++)
		if (!strcmp(name, routine[i]))
			return true;
	return false;
}

static int compare_reasons(const void *left, const void *right)
{
	const struct reason *a = left, *b = right;

	return (a->number > b->number) - (a->number < b->number);
}

/* Returns the name that the number has from now on, which is its first, or NULL without memory. */
static const char *add_reason(struct drop_names *names, uint32_t number, const char *name)
{
	struct reason *reason = malloc(sizeof(*reason)), **node;

	if (!reason)
		return NULL;
	reason->number = number;
	snprintf(reason->name, sizeof(reason->name), "%s", name);
	node = tsearch(reason, &names->reasons, compare_reasons);
	if (!node || *node != reason)
		free(reason);
	return node ? (*node)->name : NULL;
}

static void note_core_reason(struct drop_settings *settings, uint32_t number, const char *name)
{
	if (number < CORE_REASONS_MAX)
		settings->routine[number] = is_routine(name);
	if (!strcmp(name, "NOT_SPECIFIED"))
		settings->unspecified = number;
	if (!strcmp(name, "IPV6DISABLED"))
		settings->ipv6_off = number;
	if (!strcmp(name, "IP_INNOROUTES"))
		settings->no_route = number;
	if (!strcmp(name, "UDP_CSUM"))
		settings->udp_checksum = number;
}

/* settings is NULL for the enum of a subsystem, whose reasons have its number in their top half. */
static int add_enum(struct drop_names *names, const struct btf *types, const char *enum_name,
		    struct drop_settings *settings)
{
	const int id = types ? btf__find_by_name_kind(types, enum_name, BTF_KIND_ENUM) : -1;
	const struct btf_type *type;

	if (id < 0)
		return settings ? -EOPNOTSUPP : 0;
	type = btf__type_by_id(types, id);
	for (int i = 0; i < btf_vlen(type); i++) {
		const char *name = btf__name_by_offset(types, btf_enum(type)[i].name_off);
		const uint32_t number = btf_enum(type)[i].val;

		if (!strncmp(name, CORE_PREFIX, strlen(CORE_PREFIX)))
			name += strlen(CORE_PREFIX);
		if (*name == '_' || !settings == !(number & SUBSYSTEM_MASK))
			continue;
		if (!add_reason(names, number, name))
			return -ENOMEM;
		if (settings)
			note_core_reason(settings, number, name);
	}
	return 0;
}

int drop_names_load(struct drop_names *names, struct drop_settings *settings)
{
	static const struct {
		const char *module, *enum_name;
	} subsystems[] = { { NULL, "qdisc_drop_reason" },
			   { "openvswitch", "ovs_drop_reason" },
			   { "mac80211", "mac80211_drop_reason" } };
	struct btf *kernel = btf__load_vmlinux_btf();
	int err = add_enum(names, kernel, "skb_drop_reason", settings);

	for (size_t i = 0; i < ARRAY_SIZE(subsystems) && !err; i++) {
		const char *name = subsystems[i].module;
		struct btf *module = name ? btf__load_module_btf(name, kernel) : NULL;

		err = add_enum(names, module ?: kernel, subsystems[i].enum_name, NULL);
		btf__free(module);
	}
	btf__free(kernel);
	return err;
}

void drop_names_free(struct drop_names *names)
{
	tdestroy(names->reasons, free);
	tdestroy(names->sites, free);
}

static int compare_sites(const void *left, const void *right)
{
	const struct drop_site *a = left, *b = right;

	if (a->location != b->location)
		return a->location > b->location ? 1 : -1;
	return (a->number > b->number) - (a->number < b->number);
}

static void name_function(const struct drop_names *names, struct drop_site *site)
{
	const char *name = names->query->name;

	*names->query = (struct function_query){ .address = site->location };
	/* A kernel without symbols gives the address, which is not to be shown. */
	if (run_once(names->query_fd) || !*name || *name == '0')
		return;
	/* Without the compiler's suffix, as in ".cold", or the module's name. */
	snprintf(site->function_text, sizeof(site->function_text), "%.*s", (int)strcspn(name, ". "),
		 name);
	site->function = site->function_text;
}

static const struct drop_site *add_site(struct drop_names *names, const struct drop_site *key)
{
	static const struct drop_site without_memory = { .reason = "UNKNOWN" };
	struct drop_site *site = malloc(sizeof(*site));
	char unnamed[32];

	if (!site)
		return &without_memory;
	*site = *key;
	/* As for a module that was loaded after the start. */
	snprintf(unnamed, sizeof(unnamed), "UNKNOWN_%u", key->number);
	site->reason = add_reason(names, key->number, unnamed);
	name_function(names, site);
	if (site->reason && tsearch(site, &names->sites, compare_sites))
		return site;
	free(site);
	return &without_memory;
}

const struct drop_site *drop_names_find(struct drop_names *names, const struct discard *discard)
{
	const struct drop_site *last = names->last;

	if (!last || last->location != discard->location || last->number != discard->reason) {
		const struct drop_site key = { .location = discard->location,
					       .number = discard->reason };
		struct drop_site **node = tfind(&key, &names->sites, compare_sites);

		names->last = node ? *node : add_site(names, &key);
	}
	return names->last;
}
