// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* For the static program: never load the host's name service modules, made for another libc. */
#include <nss.h>
#include <stddef.h>

static __attribute__((constructor)) void use_built_in_name_services(void)
{
	static const char *const databases[] = { "passwd",   "group",	  "initgroups", "ethers",
						 "networks", "protocols", "services" };

	for (size_t i = 0; i < sizeof(databases) / sizeof(*databases); i++)
		__nss_configure_lookup(databases[i], "files");
	__nss_configure_lookup("hosts", "files dns");
}
