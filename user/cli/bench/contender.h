/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* A capture under test, as a child process: one of our readers, or any command. */
#include <sys/types.h>

#include "readers.h"
#include "testbed.h"

#define CONTENDERS_MAX (PEERS_MAX + 16)
#define UNKNOWN_COUNT  UINT64_MAX

/* What a contender does with a packet. Only like work compares. */
enum work { WORK_UNKNOWN, WORK_HANDLER, WORK_TEXT, WORK_KINDS };

/* A row of contender.c's table, or a --peer. It has either read or command. */
struct contender {
	char name[32];
	const char *title; /* in a sentence, if not its name */
	enum work work;
	bool is_ipring;
	bool is_best_rival;	  /* the closing sentence prefers it to others that do its work */
	bool is_default;	  /* it runs unless contenders are named, */
	const char *is_installed; /* or this shell command fails */
	bool watches_any;
	reader read;
	const char *command; /* for the shell */

	struct reader_settings settings;
	pid_t pid;
	struct counters *counters;
	int log_fd;		    /* a command's standard error */
	uint64_t children_ns;	    /* the most CPU time that a command's children have had */
	uint64_t captured, dropped; /* after contender_stop() */
};

/* Those that the options name, or else the default ones that can run here. */
int contenders_choose(const struct bench_options *options, struct contender *contenders,
		      unsigned int *count);

/* Returns once it is capturing. It runs in the pair's near namespace, on the last CPU. */
int contender_start(struct contender *contender, const struct pair *pair);

/* Interrupts it, and collects its counts once it has ended. */
int contender_stop(struct contender *contender);

/* Ends it if it still runs. */
void contender_kill(struct contender *contender);

uint64_t contender_cpu_ns(struct contender *contender);
bool contender_is_running(const struct contender *contender);

/* So far; only for a reader. */
uint64_t contender_packets(const struct contender *contender);

void sleep_ns(uint64_t ns);

/* Begins a JSON object with the contender's name. */
void print_json_start(const struct contender *contender);
/* Prints ,"key":count unless the count is unknown. */
void print_json_count(const char *key, uint64_t count);
