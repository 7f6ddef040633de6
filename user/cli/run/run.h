/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* One run of a capture, from its options to the last line on standard error. */
#include <errno.h>
#include <ipring.h>
#include <net/if.h>
#include <signal.h>
#include <stddef.h>
#include <sys/stat.h>
#include <sys/types.h>

#include "args/args.h"
#include "cli.h"
#include "memory_bound.h"
#include "worker.h"

/*
 * file_names.c: the names of the files to read, from -r, from -V's list and from the words before a
 * filter.
 */

/* Begins zeroed. */
struct file_names {
	char **names; /* ends with NULL */
	size_t count, capacity;
};

int file_names_add(struct file_names *files, const char *name);

/* One name a line. "-" is standard input. */
int file_names_add_list(struct file_names *files, const char *path);

/* Takes the files off the words, and leaves the filter. */
int file_names_take_words(struct file_names *files, int *count, char ***words);

void file_names_free(struct file_names *files);

/* time_window.c: --since and --until. */

/* Either text may be NULL. source has its files already. */
int time_window_set(struct ipring_options *source, const char *since, const char *until);

/*
 * source_options.c: what the command line says about where packets come from, and which of them are
 * taken.
 */

/* In the order of the option's choices. */
enum direction { DIRECTION_INOUT, DIRECTION_IN, DIRECTION_OUT };

struct source_options {
	struct ipring_options library; /* as far as the user gave them; a run adds the rest */
	char *filter;		       /* owns library.filter */
	struct file_names files;       /* owns library.file and library.more_files */
	struct ipring_choice *choices; /* owns library.choices */
	const char *filter_file, *since, *until;
	unsigned int direction;
	bool list_interfaces;
	char chosen[IFNAMSIZ]; /* by source_choose_interface() */
};

/* All fill a struct source_options: for any source, for interfaces, for a file, and for owners. */
extern const struct option_spec source_group[], live_group[], file_group[], owner_group[];

/* -D: prints the interfaces, one a line. netns may be NULL. */
int list_interfaces(const char *netns);

/*
 * Chooses an interface if no option names one and the words are none or a filter. An interface that
 * is called "port" or "vlan" is still named by that word.
 */
int source_choose_interface(struct source_options *options, int count, char **words);

/* The first word names the source, unless an option has. These two take it off the words,
 * and further files with it. */
int source_take_interfaces(struct source_options *options, int *count, char ***words);
int source_take_file(struct source_options *options, int *count, char ***words);

/* The filter, from the words or from -F. source_free() is due even if this fails. */
int source_take_filter(struct source_options *options, int count, char **words);
void source_free(struct source_options *options);

/* For ipring_options.directions. */
static inline uint32_t wanted_directions(enum direction direction)
{
	static const uint32_t wanted[] = { [DIRECTION_INOUT] = 0,
					   [DIRECTION_IN] = IPRING_WANT_IN,
					   [DIRECTION_OUT] = IPRING_WANT_OUT };

	return wanted[direction];
}

/* inputs.c: the files that are being read, which nothing may write over. */

struct inputs {
	struct stat *files;
	size_t count; /* 0 for a live capture */
	size_t pipe_count;
};

/* inputs_free() is due even if this fails. */
int inputs_find(struct inputs *inputs, const struct ipring_options *source);
void inputs_free(struct inputs *inputs);

bool inputs_include(const struct inputs *inputs, const struct stat *file);

/*
 * Refuses -w's path if a pipe among the inputs brings that very file, byte for byte. To know, it
 * reads each pipe up to the first difference, and puts in its place a new pipe that a child process
 * fills from the start, which may change its name. With a pipe, a compressed file is refused too.
 * user_name is what -Z gave, or NULL. Returns -ECANCELED if a stop signal ends the comparison.
 */
int inputs_check_pipes(struct file_names *files, const char *path, const char *user_name);

/* output.c: gathers whole records, lines or pcapng blocks, and writes them in large pieces. */

/* There is always this much room at the cursor. Only the part that is used takes memory. */
#define OUTPUT_RECORD_MAX (8 << 20)

struct output {
	union {
		struct {
			char *cursor, *flush_at;
		};
		struct ipring_buffer blocks; /* the same two, for an ipring_writer */
	};
	char *buffer; /* the first byte that is not flushed */
	char *memory; /* to free() */
	int fd;
	const char *name; /* for messages */
	bool may_block;
	int error; /* negative errno of the failed write; nothing is written after it */
	volatile uint64_t written;     /* bytes so far */
	volatile sig_atomic_t cut_off; /* by the watchdog, which makes the next write fail */

	/* Packets that were never written, and how to count them in the buffer's unwritten end. */
	uint64_t lost;
	uint64_t (*count_lost)(struct output *output, size_t written, size_t len);

	/* If set, a flush calls this instead of writing. It moves buffer, and maybe the cursor. */
	void (*hand_over)(struct output *output);
	void *sink; /* for hand_over to use */

	/* Called each second that a write is blocked. */
	void (*on_stall)(struct output *output);
	bool told_of_waiting; /* for on_stall to use */
};

int output_open(struct output *output, int fd, const char *name);
/* For whole packets: writes larger pieces, and makes a pipe large enough for them. */
void output_expect_bulk(struct output *output);
/* Shows a pipe's reader the end, without waiting for ours. */
void output_hang_up(struct output *output);
void output_close(struct output *output);
void output_flush(struct output *output);

/* As when "ipring | head" has shown enough. That is no failure. */
static inline bool output_reader_left(const struct output *output)
{
	return output->error == -EPIPE || output->error == -ECONNRESET;
}

/* Says why the output is incomplete, if it is and its reader has not left. */
int output_check(const struct output *output);

/* Whether the descriptor leads to the same file, pipe or terminal as the output. */
bool output_shares(const struct output *output, int fd);

/* Ends the record that was written from the cursor on. */
static inline void output_commit(struct output *output, char *end)
{
	output->cursor = end;
	if (unlikely(end >= output->flush_at))
		output_flush(output);
}

/*
 * unread.c: how much of what was written a reader has yet to take. A pipe has room again only once
 * a page is read, and a socket after tens of kilobytes, but this count follows every byte.
 */

/* Call before leaving the network namespace that standard output came from. */
void unread_init(void);

/* Safe in a signal handler. 0 where the kernel does not tell, as for a pseudo-terminal. */
unsigned int unread_bytes(int fd);

/* privileges.c: gives up root, once the hooks are attached and before a packet is parsed. */

struct user {
	bool change; /* false to stay who we are */
	uid_t uid;
	gid_t gid;
};

/* The one that -Z names, if name is not NULL, or else the one who ran sudo. */
int choose_user(const char *name, struct user *user);

/*
 * Runs the test with the user's rights to files, and without capabilities. To ask about those
 * rights it calls may_access(), since access() answers for the real user, who stays root.
 */
bool holds_as_user(const struct user *user, bool (*test)(const void *ctx), const void *ctx);
/* Sets errno if not. */
bool may_access(int directory, const char *path, int mode);

/*
 * Becomes the user, and gives up every capability but those with a bit in capabilities, whoever
 * started us. Capabilities belong to a thread, so call it before there is a second one.
 */
int drop_privileges(const struct user *user, uint64_t capabilities);

/*
 * consumer.c: one thing that a run does with its packets, such as printing lines or writing a file.
 */

#define CONSUMERS_MAX 8

/* Everything but on_packet is optional. */
struct consumer {
	ipring_handler on_packet;
	/* Lets the kernel add up packets, if this is the run's only consumer. */
	void (*on_sum)(void *ctx, const struct ipring_sum *sum);
	void *ctx; /* for on_packet and for every step */
	/* The run flushes it in time, watches its reader, and counts what it loses. */
	struct output *output;
	bool prints_lines; /* on standard output, where a progress line would be in their way */

	/* What it needs of the capture. A run asks for the most that any consumer needs. */
	uint32_t flags;	       /* enum ipring_flags */
	uint32_t snaplen;      /* 0 for headers; the user's -s wins */
	uint64_t capabilities; /* bit n keeps capability n; open may still set it */

	/* The capture is open and we are still root, about to become user. */
	int (*open)(void *ctx, struct ipring *capture, const struct user *user);
	/* Privileges are gone. Only another consumer's begin can still make the start fail. */
	int (*begin)(void *ctx);
	/* After each drain. */
	int (*drained)(void *ctx);
	/*
	 * After the last packet, however the run ends, if begin has succeeded. capture_failed: the
	 * packets ended with an error, such as a damaged file.
	 */
	int (*end)(void *ctx, bool capture_failed);
	/* Says what it has to before the last lines, once the outputs are flushed. */
	void (*report)(void *ctx);
	/* Last of all, also if the run never started. failed: anything in the run has failed. */
	int (*close)(void *ctx, bool failed);

	/* A drain also follows at this monotonic_ns(), and with reads_keys on any input. */
	const uint64_t *due_ns;
	bool catches_up; /* the drain at due_ns takes the whole backlog */
	bool reads_keys;
	/* Takes over the notices and drop reports, for a consumer that owns the screen. */
	void (*on_notice)(void *ctx, const char *message);
	/* For the same: if owners cannot be told, this hears why, and the run goes on without. */
	void (*on_no_owners)(void *ctx, const char *why);
};

/* A run's consumers, which get each packet and each step in this order. */
struct consumers {
	struct consumer all[CONSUMERS_MAX];
	unsigned int count;
};

#define for_each_consumer(consumer, consumers)                \
	for (struct consumer * (consumer) = (consumers)->all; \
	     (consumer) < (consumers)->all + (consumers)->count; (consumer)++)

/* Returns the next consumer, zeroed, for the caller to fill. */
struct consumer *consumers_add(struct consumers *consumers);

/* Sets the handler and its context, and adds what the consumers need of the capture. */
void consumers_configure(struct consumers *consumers, struct ipring_options *library);

/* Closes each. Returns err, which is how the run went, or else the first error of closing. */
int consumers_close(struct consumers *consumers, int err);

/* budget.c: the command's division of --memory. A process has one run, so it has one budget. */

/*
 * Adds the capture's needs to those in the plan, and fixes the shares. Call it before any consumer
 * is made. given is --memory, or 0.
 */
int budget_settle(struct memory_plan *plan, const struct ipring_options *capture, size_t given);

/* Only asks whether budget_settle() would fail, and why. */
int budget_check(struct memory_plan *plan, const struct ipring_options *capture, size_t given,
		 struct ipring_error *error);

/* The bytes that a part may take, or MEMORY_UNBOUNDED. */
size_t memory_share(enum memory_part part);

/* Hands the library its parts' shares. */
void budget_configure(struct ipring_options *capture);

/* signals.c: the signals that end a run or ask for its statistics or a dump. */

/* These run in a signal handler. */
struct stop_hooks {
	void (*tick)(void);    /* at the first stop signal, and each second after it */
	void (*give_up)(void); /* at the second one */
};

/* A second call changes nothing. */
int signals_catch(struct stop_hooks on_stop_signal);

/* The capture that a stop signal stops, or NULL. One that came earlier stops it now. */
void signals_set_capture(struct ipring *capture);

/* Stops the capture after this long, even while a write is blocked. */
void signals_stop_after(uint64_t duration_ns);

/*
 * While on, a blocked system call fails with EINTR each second. O_NONBLOCK is no way to keep a
 * write from blocking: other processes share the descriptor, and would get the flag too.
 */
void signals_interrupt_writes(bool on);

/* Whether such a second has ended since the last call. */
bool signals_take_tick(void);

/* Whether SIGINT, SIGTERM or SIGHUP has asked for the end. */
bool signals_stop_asked(void);

/* How often they have, and whether it was more than once and the first was a while ago. */
unsigned int signals_stop_count(void);
bool signals_hurry_asked(void);

/* Whether SIGUSR2 has come since the request was last taken. It also ends the drain in hand. */
bool signals_dump_asked(void);
bool signals_take_dump_request(void);

/* Whether SIGUSR1 has come since the last call. */
bool signals_take_stats_request(void);

/*
 * As worker_finish(), but says the notice if that takes a while. Returns false if a stop signal
 * came after the notice; the thread then lives on.
 */
bool wait_for_worker(struct worker *worker, const char *notice);

/*
 * watchdog.c: makes sure that a stop signal ends the program, whichever pipe, socket or terminal a
 * write is blocked on. Readers are waited for while any of them takes data. After that they are cut
 * off, and writes to them fail.
 */

/* With owns_screen, a terminal that is cut off gets its present modes back. */
void watchdog_init(struct output *const *outputs, unsigned int count, bool owns_screen);

/* For a signal handler, at the first stop signal and each second after it. */
void watchdog_tick(void);

/* For the same: cuts off the outputs now, and a stalled standard error at the next tick. */
void watchdog_give_up(void);

/* Call before the outputs go away. Standard error is still watched. */
void watchdog_forget_outputs(void);

/* status.c: what a capture tells on standard error: its start, drops, rates and its end. */

struct status {
	const struct ipring_options *source;
	uint64_t stats_ns; /* the period of --stats, or 0 */
	struct ipring *capture;
	struct ipring_stats at_last_stats;
	uint64_t last_stats_ns, last_stats_cpu_ns, next_stats_ns;
	uint64_t reported_drops, next_drops_ns;
	uint64_t next_progress_ns; /* 0 if no progress is shown */
	bool progress_shown;
	bool told_of_ipv6;
};

void status_start(struct status *status, struct ipring *capture,
		  const struct ipring_options *source, uint64_t stats_ns, bool prints_lines);

/* Prints what is due, and returns when the next thing will be, by monotonic_ns(). */
uint64_t status_due(struct status *status, bool stats_asked);

/* Call before printing anything else while a file is read. */
void status_clear_progress(struct status *status);

/* The last lines: what each output lost, and the counts. */
void status_end(struct status *status, struct output *const *outputs, unsigned int output_count,
		bool output_complete);

/*
 * session.c: runs one capture, live or from a file, from opening to the last line on standard
 * error.
 */

/* A number that is 0 was not given. */
struct run_options {
	uint64_t duration_ns, stats_ns, memory;
	const char *user;
};

extern const struct option_spec run_group[];

/*
 * Hands each packet to every consumer. An output that fails ends the run, and the others are
 * finished as usual. So does one whose reader leaves, except that a file is read to its end as long
 * as any output still takes it. consumers_close() is left to the caller.
 */
int session_run(const struct source_options *source, const struct run_options *options,
		struct consumers *consumers);

/* Says it during the run: on the screen if there is one, and else on standard error. */
void session_notice(const char *message);
