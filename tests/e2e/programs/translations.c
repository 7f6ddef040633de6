// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* Prints what NAT translates at the start, and the news for each line of input. */
#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>

#include "owner/join_tables.h"

static void print_tuple(const struct tuple *tuple)
{
	char src[INET6_ADDRSTRLEN], dst[INET6_ADDRSTRLEN];
	int family = tuple->ipv6 ? AF_INET6 : AF_INET;

	printf(" %u %s %u %s %u", tuple->proto, inet_ntop(family, tuple->src, src, sizeof(src)),
	       tuple->sport, inet_ntop(family, tuple->dst, dst, sizeof(dst)), tuple->dport);
}

static void print(void *ctx, const struct conntrack_entry *conntrack)
{
	fputs(conntrack->ended ? "ended" : "live", stdout);
	print_tuple(&conntrack->original);
	print_tuple(&conntrack->reply);
	putchar('\n');
}

int main(void)
{
	struct ipring_error error;
	struct nat *nat;
	int err = nat_open(&nat, print, NULL, &error);

	if (err) {
		puts(error.message);
		return 1;
	}
	if (nat_warning(nat))
		puts(nat_warning(nat));
	do {
		err = nat_read(nat, print, NULL);
		if (err == -ENOBUFS) {
			puts("lost");
			err = nat_list(nat, print, NULL);
		}
		putchar('\n');
		fflush(stdout);
	} while (!err && getchar() != EOF);
	nat_close(nat);
	return err != 0;
}
