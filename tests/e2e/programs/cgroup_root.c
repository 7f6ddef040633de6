// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* Prints the inode of the cgroup to which owners would be hooked. */
#include "owner/cgroups.h"

#include <stdio.h>
#include <sys/stat.h>

int main(void)
{
	struct ipring_error error;
	struct stat status;
	int fd = cgroup_root_open(&error);

	if (fd < 0)
		puts(error.message);
	else if (!fstat(fd, &status))
		printf("%llu\n", (unsigned long long)status.st_ino);
	return 0;
}
