// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* What the static program needs besides the command's own sources. */
#include <nss.h>
#include <stddef.h>
#include <stdlib.h>

/*
 * libpcap's archive names its ways of capturing from D-Bus and RDMA, whose libraries Debian has no
 * complete archives of. ipring only compiles filters with libpcap, so they are never called.
 */
#define NEVER_CALLED(name) \
	void name(void);   \
	void name(void)    \
	{                  \
		abort();   \
	}

NEVER_CALLED(dbus_create)
NEVER_CALLED(dbus_findalldevs)
NEVER_CALLED(rdmasniff_create)
NEVER_CALLED(rdmasniff_findalldevs)

/*
 * The archive of libelf 0.192 (Debian 13) calls these but lacks them. They start and end a tree
 * that only elf_getdata_rawchunk() uses, which libbpf never calls. They are weak, to yield to
 * libelf's.
 */
void eu_search_tree_init(void *tree);
void eu_search_tree_fini(void *tree, void (*free_node)(void *));

__attribute__((weak)) void eu_search_tree_init(void *tree __attribute__((unused)))
{
}

__attribute__((weak)) void eu_search_tree_fini(void *tree __attribute__((unused)),
					       void (*free_node)(void *) __attribute__((unused)))
{
}

/* The host's name service modules are made for another libc, so they must not be loaded. */
static __attribute__((constructor)) void use_built_in_name_services(void)
{
	static const char *const databases[] = { "passwd",   "group",	  "initgroups", "ethers",
						 "networks", "protocols", "services" };

	for (size_t i = 0; i < sizeof(databases) / sizeof(*databases); i++)
		__nss_configure_lookup(databases[i], "files");
	__nss_configure_lookup("hosts", "files dns");
}
