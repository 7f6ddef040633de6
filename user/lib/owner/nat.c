// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "nat.h"

#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <time.h>
#include <unistd.h>

#include "macros.h"
#include "nat.skel.h"

/* The analyzer takes libbpf's destructor, from a system header, for one that frees nothing. */
#ifdef __clang_analyzer__
#define nat_bpf__open() nat_bpf__opened_elsewhere()
struct nat_bpf *nat_bpf__opened_elsewhere(void);
#endif

#define CONNTRACK "/sys/module/nf_conntrack" /* also if it is built in */
#define CAUGHT_UP (-ETIME)

static int take_translation(void *ctx, void *data, size_t size __attribute__((unused)))
{
	const struct nat *nat = ctx;
	const struct translation *translation = data;

	nat_table_add(nat->table, translation);
	return translation->boot_ns > nat->read_ns ? CAUGHT_UP : 0;
}

/* So a host without conntrack pays nothing. Attaching a loaded program takes no privileges. */
static int attach_if_tracking(struct nat *nat)
{
	return access(CONNTRACK, F_OK) && errno == ENOENT ? 0 : nat_bpf__attach(nat->skeleton);
}

/* Built in or as a module, which need not be loaded yet. */
static bool kernel_has_conntrack(void)
{
	struct btf *types;
	bool found;

	if (!access(CONNTRACK, F_OK))
		return true;
	types = btf__load_vmlinux_btf();
	found = types && btf__find_by_name_kind(types, "nf_conn", BTF_KIND_STRUCT) > 0;
	btf__free(types);
	return found;
}

int nat_open(struct nat *nat, struct nat_table *table, uint64_t home, size_t size)
{
	struct timespec jiffy;
	int err;

	/* A kernel that was built without conntrack has no NAT to follow. */
	if (!kernel_has_conntrack())
		return 0;
	nat->table = table;
	nat->skeleton = nat_bpf__open();
	if (!nat->skeleton || clock_getres(CLOCK_MONOTONIC_COARSE, &jiffy))
		return -errno;
	nat->skeleton->rodata->home = home;
	nat->skeleton->rodata->jiffies_per_second = NS_PER_SEC / jiffy.tv_nsec;
	err = nat_table_init(table, size, TRANSLATION_LIFETIME_NS) ?: nat_bpf__load(nat->skeleton);
	if (err)
		return err;
	nat->ring_fd = bpf_map__fd(nat->skeleton->maps.translations);
	nat->reader = ring_buffer__new(nat->ring_fd, take_translation, nat, NULL);
	return nat->reader ? attach_if_tracking(nat) : -errno;
}

void nat_close(struct nat *nat)
{
	ring_buffer__free(nat->reader);
	nat_bpf__destroy(nat->skeleton);
	if (nat->table)
		nat_table_free(nat->table);
}

int nat_read(struct nat *nat, uint64_t now_ns, uint64_t forget_ns)
{
	const uint64_t earlier_ns = nat->read_ns;
	uint64_t lost_ns;
	int result;

	if (!nat->reader)
		return 0;
	nat->read_ns = now_ns;
	if (!nat->skeleton->links.ipring_nat) {
		if (now_ns < nat->checked_ns + NS_PER_SEC)
			return 0;
		nat->checked_ns = now_ns;
		return attach_if_tracking(nat);
	}
	result = ring_buffer__consume(nat->reader);
	lost_ns = __atomic_load_n(&nat->skeleton->bss->lost_ns, __ATOMIC_RELAXED);
	if (lost_ns > nat->table->lost_until_ns)
		nat_table_note_loss(nat->table, earlier_ns, lost_ns, forget_ns);
	return result < 0 && result != CAUGHT_UP ? result : 0;
}
