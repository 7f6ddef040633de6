// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "list.h"

#include <net/if.h>
#include <stdio.h>
#include <string.h>

#include "cli.h"
#include "escape.h"
#include "run/messages.h"

static void print_interface(void *ctx, const struct ipring_interface *iface, bool up)
{
	char name[ESCAPED_SIZE(IFNAMSIZ)];

	(void)ctx;
	*escape(name, iface->name, strlen(iface->name), ESCAPE_COLUMN) = '\0';
	printf("%-15s %-4s %-8s %u\n", name, up ? "up" : "down",
	       iface->ethernet ? "ethernet" : "ip", iface->slot + 1);
}

int list_interfaces(const char *netns)
{
	struct ipring_error error;
	int err = ipring_list_interfaces(netns, print_interface, NULL, &error);

	return err ? library_failure(err, error.message) : 0;
}
