// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "attach.h"

#include <errno.h>
#include <fnmatch.h>
#include <net/if_arp.h>
#include <stdio.h>
#include <stdlib.h>

#include "error.h"

#define NAMES_LISTED_MAX 20

struct ipring_interface interface_of(const struct device *device)
{
	return (struct ipring_interface){
		.name = device->name,
		.index = device->index,
		.type = device->type,
		.ethernet = device->type == ARPHRD_ETHER || device->type == ARPHRD_LOOPBACK,
	};
}

#define NAMES_SIZE (NAMES_LISTED_MAX * (IFNAMSIZ + 1) + 32)

static const char *list_names(char to[NAMES_SIZE], const struct device *devices, int count,
			      const char *separator)
{
	int len = 0;

	*to = '\0';
	for (int i = 0; i < count && i < NAMES_LISTED_MAX; i++)
		len += sprintf(to + len, "%s%s", i ? separator : "", devices[i].name);
	if (count > NAMES_LISTED_MAX)
		sprintf(to + len, " and %d more", count - NAMES_LISTED_MAX);
	return to;
}

static int no_such_interface(const char *name, const struct device *devices, int count,
			     struct ipring_error *error)
{
	char known[NAMES_SIZE];

	return fail(error, -ENODEV, "no such interface '%.64s'; there are: %s", name,
		    list_names(known, devices, count, ", "));
}

int refuse_vrf(const struct netns *netns, const struct device *device, struct ipring_error *error)
{
	struct device *devices = NULL;
	char names[NAMES_SIZE];
	int count, members = 0;

	if (strcmp(device->kind, "vrf") != 0)
		return 0;
	count = devices_list(netns->netlink, &devices);
	for (int i = 0; i < count; i++)
		if (devices[i].master == device->index)
			devices[members++] = devices[i];
	list_names(names, devices, members, ",");
	free(devices);
	return fail(error, -EOPNOTSUPP,
		    "%s is a VRF, whose traffic passes only the hooks of its members: %s%s",
		    device->name, members ? "watch " : "it has none", names);
}

static void note_index(void *ctx, struct nlmsghdr *message)
{
	*(uint32_t *)ctx = ((struct ifinfomsg *)nlmsg_data(message))->ifi_index;
}

/* The kernel looks it up, since it may be one of the interface's alternative names. */
static int find_by_name(const struct netns *netns, const char *name, const struct device *devices,
			int count)
{
	const struct ifinfomsg header = { .ifi_family = AF_UNSPEC };
	struct nl_msg *request = netlink_message(RTM_GETLINK, 0, &header, sizeof(header));
	uint32_t index = 0;

	if (request && nla_put_string(request, IFLA_ALT_IFNAME, name)) {
		nlmsg_free(request);
		return -1;
	}
	netlink_request(netns->netlink, request, note_index, &index);
	for (int i = 0; i < count; i++)
		if (devices[i].index == index)
			return i;
	return -1;
}

/* As libpcap ranks them: the likelier a device is to be the one that is wanted, the lower. */
static uint64_t rank_of(const struct device *device)
{
	uint64_t drawbacks =
		!device->running << 2 | !device->up << 1 | (device->type == ARPHRD_LOOPBACK);

	return drawbacks << 32 | device->index;
}

static int compare_ranks(const void *first, const void *second)
{
	return (rank_of(first) > rank_of(second)) - (rank_of(first) < rank_of(second));
}

/* Counts from 1, in the order of ipring_list_interfaces(). */
static int find_by_number(const char *word, const struct device *devices, int count)
{
	unsigned long wanted = word[strspn(word, "0123456789")] ? 0 : strtoul(word, NULL, 10);

	for (int i = 0; wanted && i < count; i++) {
		unsigned long number = 1;

		for (int other = 0; other < count; other++)
			number += rank_of(&devices[other]) < rank_of(&devices[i]);
		if (number == wanted)
			return i;
	}
	return -1;
}

/* "eth0:1" labels an address of eth0. As for the kernel's ioctls, any label will do. */
static int find_by_address_label(const char *word, const struct device *devices, int count)
{
	size_t len = strcspn(word, ":");

	for (int i = 0; word[len] && i < count; i++)
		if (strlen(devices[i].name) == len && !strncmp(devices[i].name, word, len))
			return i;
	return -1;
}

/* No name has a space or a slash. Such a word is more likely a misplaced filter or file. */
static bool is_pattern(const char *word)
{
	return (strpbrk(word, "*?") || strchr(strchrnul(word, '['), ']')) &&
	       !strpbrk(word, "/ \t\n");
}

static int find_device(const struct netns *netns, const char *word, const struct device *devices,
		       int count)
{
	int found = find_by_name(netns, word, devices, count);

	if (found < 0)
		found = find_by_number(word, devices, count);
	if (found < 0 && !is_pattern(word))
		found = find_by_address_label(word, devices, count);
	return found;
}

bool selection_matches(const struct selection *selection, const struct device *device)
{
	for (int i = 0; i < selection->pattern_count; i++)
		if (!fnmatch(selection->patterns[i], device->name, 0))
			return true;
	return selection->any;
}

bool selection_lacks(const struct selection *selection, const char *pattern)
{
	for (int i = 0; i < selection->count; i++)
		if (!fnmatch(pattern, selection->devices[i].name, 0))
			return false;
	return true;
}

/* Moves a device to the selected ones, which are at the front of the array of all devices. */
static void take_device(struct selection *selection, int position)
{
	struct device device = selection->devices[position];

	if (position < selection->count)
		return;
	selection->devices[position] = selection->devices[selection->count];
	selection->devices[selection->count++] = device;
}

/* A name may hold commas and the signs of a pattern, so an interface that exists comes first. */
static int take_words(const struct netns *netns, struct selection *selection, int total,
		      struct ipring_error *error)
{
	const struct device *devices = selection->devices;
	char *words = selection->text;
	const char *separators = find_by_name(netns, words, devices, total) < 0 ? "," : "";
	int err = 0;

	for (const char *word; !err && (word = strsep(&words, separators));) {
		int found = find_device(netns, word, devices, total);

		if (!*word)
			err = fail(error, -EINVAL, "an interface's name is empty");
		else if (found >= 0)
			take_device(selection, found);
		else if (!strcmp(word, "any"))
			err = fail(error, -EINVAL,
				   "'any' cannot be combined with other interfaces");
		else if (is_pattern(word))
			selection->patterns[selection->pattern_count++] = word;
		else
			err = no_such_interface(word, devices, total, error);
	}
	return err;
}

int selection_open(const struct netns *netns, const char *names, struct selection *selection,
		   struct ipring_error *error)
{
	int total = netns_list_devices(netns, &selection->devices, error), err;

	if (total < 0)
		return total;
	selection->any = !strcmp(names, "any");
	selection->text = strdup(names);
	selection->patterns =
		calloc(strlen(names) / strlen("*,") + 1, sizeof(*selection->patterns));
	if (!selection->text || !selection->patterns)
		return fail(error, -ENOMEM, "out of memory");
	err = selection->any ? 0 : take_words(netns, selection, total, error);
	if (err)
		return err;
	selection->named_count = selection->count;
	for (int i = selection->count; i < total; i++)
		if (selection_matches(selection, &selection->devices[i]))
			take_device(selection, i);
	return 0;
}

void selection_free(struct selection *selection)
{
	free(selection->devices);
	free(selection->text);
	free(selection->patterns);
}

int ipring_list_interfaces(const char *netns_name,
			   void (*visit)(void *ctx, const struct ipring_interface *iface, bool up),
			   void *ctx, struct ipring_error *error)
{
	struct device *devices = NULL;
	struct netns netns;
	int count = netns_open(&netns, netns_name, error) ?:
			    netns_list_devices(&netns, &devices, error);

	netns_close(&netns);
	if (devices && count > 0)
		qsort(devices, count, sizeof(*devices), compare_ranks);
	for (int i = 0; devices && i < count; i++) {
		struct ipring_interface iface = interface_of(&devices[i]);

		iface.slot = i;
		iface.serial = i + 1;
		visit(ctx, &iface, devices[i].up);
	}
	free(devices);
	return count < 0 ? count : 0;
}

int ipring_detach(const char *interfaces, const char *netns_name, struct ipring_error *error)
{
	struct selection selection = { 0 };
	struct netns netns;
	int total = netns_open(&netns, netns_name, error) ?:
			    selection_open(&netns, interfaces, &selection, error);

	for (int i = 0; i < selection.count && total >= 0; i++) {
		int removed = clsact_remove_stale(&(struct clsact){ .netlink = netns.netlink },
						  selection.devices[i].index);

		if (removed == -EPERM)
			total = fail(error, removed,
				     "permission denied: run with sudo, or with CAP_NET_ADMIN");
		else if (removed < 0)
			total = fail_system(error, removed, "cannot remove a clsact filter");
		else
			total += removed;
	}
	netns_close(&netns);
	selection_free(&selection);
	return total;
}
