// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "args.h"

#include <string.h>

#include "cli.h"

/* The words of pcap-filter(7) that can come first on Ethernet. */
static const char keywords[] =
	" aarp ah arp atalk broadcast carp clnp csnp decnet dst es-is esis esp ether gateway geneve"
	" greater host icmp icmp6 ifindex igmp igrp iih inbound ip ip6 ipx is-is isis iso l1 l2 lat"
	" len length less link llc lsp mopdl moprc mpls multicast net netbeui not osi outbound pim"
	" port portrange pppoed pppoes proto protochain psnp rarp sca sctp snp src stp tcp udp vlan"
	" vrrp ";

static bool is_keyword(const char *word, size_t len)
{
	for (const char *space = keywords; space[1]; space = strchr(space + 1, ' '))
		if (strcspn(space + 1, " ") == len && !strncmp(space + 1, word, len))
			return true;
	return false;
}

bool starts_filter(int count, char **words)
{
	const char *word = words[0] + strspn(words[0], " \t\r\n");
	size_t len = strcspn(word, " \t\r\n[(!&|<>=");

	if (!*word)
		return false;
	if (*word == '(' || *word == '!')
		return true;
	/* "tcp[13] = 2" goes on to an operator, and the pattern "vlan[12]" does not. */
	if (word[len] == '[' && !strpbrk(word, " &<>=") &&
	    (count == 1 || !strspn(words[1], "&|^+-*/%<>=!")))
		return false;
	return is_keyword(word, len);
}
