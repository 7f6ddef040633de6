// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "ipring.h"

const char *ipring_version(void)
{
	return IPRING_VERSION;
}
