// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "loader.h"

#include <bpf/bpf.h>
#include <elf.h>
#include <stdlib.h>
#include <string.h>

#include "error.h"

#define ATOMIC (BPF_STX | BPF_ATOMIC | BPF_DW)
#define STORE  (BPF_STX | BPF_MEM | BPF_DW)

bool kernel_has_exchanges(void)
{
	const struct bpf_insn exchange[] = {
		{ BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_0, 0, 0, 0 },
		{ STORE, BPF_REG_10, BPF_REG_0, -8, 0 },
		{ ATOMIC, BPF_REG_10, BPF_REG_0, -8, BPF_XCHG },
		{ BPF_JMP | BPF_EXIT, 0, 0, 0, 0 },
	};
	int fd = bpf_prog_load(BPF_PROG_TYPE_SCHED_CLS, NULL, "GPL", exchange, ARRAY_SIZE(exchange),
			       NULL);

	close_fd(fd);
	return fd >= 0;
}

static void replace_exchanges(struct bpf_insn *insns, size_t count)
{
	for (struct bpf_insn *insn = insns; insn < insns + count; insn++) {
		if (insn->code == ATOMIC && (insn->imm == BPF_XCHG || insn->imm == BPF_CMPXCHG)) {
			insn->code = STORE;
			insn->imm = 0;
		}
	}
}

void *copy_without_exchanges(const void *object, size_t size)
{
	char *copy = malloc(size);
	const Elf64_Ehdr *header = (const Elf64_Ehdr *)copy;
	const Elf64_Shdr *sections;

	if (!copy)
		return NULL;
	memcpy(copy, object, size);
	sections = (const Elf64_Shdr *)(copy + header->e_shoff);
	for (int i = 0; i < header->e_shnum; i++)
		if (sections[i].sh_flags & SHF_EXECINSTR)
			replace_exchanges((struct bpf_insn *)(copy + sections[i].sh_offset),
					  sections[i].sh_size / sizeof(struct bpf_insn));
	return copy;
}
