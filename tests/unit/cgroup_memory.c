// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* A machine has the memory controller on one version only, so both are laid out as files here. */
#include "cgroup_memory.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "unit.h"

#define V2_MOUNT "30 20 0:26 / /cg rw - cgroup2 cgroup2 rw,nsdelegate\n"
#define CG	 "thread-self/root/cg"

static void put(const char *name, const char *text)
{
	char *path = strdup(name);
	FILE *file;

	for (char *slash = path; (slash = strchr(slash, '/')); *slash++ = '/') {
		*slash = '\0';
		mkdir(path, 0700);
	}
	file = fopen(path, "we");
	if (!file)
		abort();
	fputs(text, file);
	fclose(file);
	free(path);
}

static int enter_directory(void **state)
{
	*state = strdup("/tmp/ipring-unit.XXXXXX");
	return *state && mkdtemp(*state) ? chdir(*state) : -1;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
	return remove(path);
}

static int remove_directory(void **state)
{
	int err = nftw(*state, remove_entry, 16, FTW_DEPTH | FTW_PHYS);

	free(*state);
	return err;
}

static void v2_takes_the_ancestor_with_least_room(void **state)
{
	put("self/cgroup", "0::/slice/unit\n");
	put("thread-self/mountinfo", V2_MOUNT);
	put(CG "/slice/unit/memory.max", "max\n");
	put(CG "/slice/unit/memory.high", "max\n");
	assert_int_equal(cgroup_memory_room("."), SIZE_MAX);
	put(CG "/slice/unit/memory.max", "9000\n");
	assert_int_equal(cgroup_memory_room("."), 9000);
	put(CG "/slice/unit/memory.high", "8000\n");
	assert_int_equal(cgroup_memory_room("."), 8000);
	put(CG "/slice/memory.max", "10000\n");
	put(CG "/slice/memory.current", "7000\n");
	put(CG "/slice/memory.stat",
	    "anon 3000\nfile 900\ninactive_file 500\nactive_file 300\nslab_reclaimable 20\n");
	assert_int_equal(cgroup_memory_room("."), 3820);
}

static void v2_in_a_container_and_under_ip_netns_exec(void **state)
{
	put("self/cgroup", "0::/\n");
	put("thread-self/mountinfo", V2_MOUNT);
	put("1/mountinfo", V2_MOUNT);
	put("1/root/cg/memory.max", "5000\n");
	assert_int_equal(cgroup_memory_room("."), 5000);
	put(CG "/memory.max", "6000\n");
	assert_int_equal(cgroup_memory_room("."), 6000);
}

static void v1_beside_v2_with_a_mount_of_only_its_own_part(void **state)
{
	put("self/cgroup", "5:cpu:/\n4:hugetlb,memory:/docker/one\n0::/\n");
	put("thread-self/mountinfo",
	    "29 20 0:25 /docker/on /other rw - cgroup cgroup rw,hugetlb,memory\n"
	    "31 20 0:25 /docker/one /cg/memory rw - cgroup cgroup rw,hugetlb,memory\n" V2_MOUNT);
	put("thread-self/root/othere/memory.stat", "hierarchical_memory_limit 1\n");
	put(CG "/memory/memory.stat", "hierarchical_memory_limit 9223372036854771712\n");
	assert_int_equal(cgroup_memory_room("."), SIZE_MAX);
	put(CG "/memory/memory.stat", "rss 1\nhierarchical_memory_limit 9000\ntotal_cache 5000\n"
				      "total_rss 700\ntotal_rss_huge 9\ntotal_shmem 50\n");
	assert_int_equal(cgroup_memory_room("."), 8250);
}

static void a_mount_point_may_have_spaces(void **state)
{
	put("self/cgroup", "0::/\n");
	put("thread-self/mountinfo", "30 20 0:26 / /c\\040g rw shared:4 - cgroup2 none rw\n");
	put("thread-self/root/c g/memory.max", "5000\n");
	assert_int_equal(cgroup_memory_room("."), 5000);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, enter_directory, remove_directory)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(v2_takes_the_ancestor_with_least_room),
		TEST(a_mount_point_may_have_spaces),
		TEST(v2_in_a_container_and_under_ip_netns_exec),
		TEST(v1_beside_v2_with_a_mount_of_only_its_own_part),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
