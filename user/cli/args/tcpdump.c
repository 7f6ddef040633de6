// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "args.h"

#include <string.h>

#include "cli.h"
#include "run/messages.h"

#define READ_WITH_TCPDUMP "write the packets with -w, and give the file to 'tcpdump -r'"

/* clang-format off */
static const struct {
	char letter;
	const char *name, *instead;
} lacking[] = {
	{ 'b', NULL, "BGP is not decoded; " READ_WITH_TCPDUMP },
	{ 'd', NULL, "use 'tcpdump -d' for a filter's classic code, or --debug for the verifier's log" },
	{ 'E', NULL, "IPsec is not decrypted; " READ_WITH_TCPDUMP },
	{ 'H', NULL, "802.11s mesh headers are not decoded; use 'tcpdump -H'" },
	{ 'I', "--monitor-mode", "ipring never changes a radio's mode; use 'tcpdump -I -w FILE', then 'ipring read FILE'" },
	{ 'L', "--list-data-link-types", "-D shows each interface's link, and -y takes EN10MB or LINUX_SLL2" },
	{ 'm', NULL, "SNMP is not decoded; " READ_WITH_TCPDUMP },
	{ 'M', NULL, "TCP-MD5 digests are not verified; " READ_WITH_TCPDUMP },
	{ 'u', NULL, "NFS is not decoded; " READ_WITH_TCPDUMP },
};
/* clang-format on */

const char *tcpdump_long_name(char letter)
{
	switch (letter) {
	case 'B':
		return "buffer-size";
	case 's':
		return "snapshot-length";
	case 'y':
		return "linktype";
	case 'Z':
		return "relinquish-privileges";
	default:
		return NULL;
	}
}

int tcpdump_refuse(int letter, const char *word)
{
	size_t len = strcspn(word, "=");

	for (size_t i = 0; i < ARRAY_SIZE(lacking); i++) {
		const char *name = lacking[i].name;

		if (letter == lacking[i].letter)
			return usage_error("-%c is not supported: %s", letter, lacking[i].instead);
		if (!letter && name && strlen(name) == len && !strncmp(word, name, len))
			return usage_error("%s is not supported: %s", name, lacking[i].instead);
	}
	if ((!letter || letter == 'c') && !strcmp(word, "--count"))
		return usage_error("--count needs a value, the number of packets to stop after; "
				   "to only count them, use --format none");
	return 0;
}
