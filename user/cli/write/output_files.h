/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* The files of -w: their names, safeguards, rotation and compression. */
#include <glob.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/queue.h>
#include <sys/stat.h>
#include <sys/types.h>

#include "args/args.h"
#include "fileio.h"
#include "run/run.h"
#include "worker.h"

/* writer_options.c: what the command line says about -w. */

/* In the order of the option's choices. */
enum link_type { LINK_TYPE_AUTO, LINK_TYPE_EN10MB, LINK_TYPE_LINUX_SLL2 };

enum compression { COMPRESS_NONE, COMPRESS_GZIP, COMPRESS_ZSTD };

/* A number that is 0 was not given. */
struct writer_options {
	const char *path; /* NULL without -w */
	bool print;	  /* lines as well */
	unsigned int link_type;
	uint64_t rotate_bytes, rotate_seconds;
	uint64_t rotate_files; /* once settled, only the -W that ends the capture */
	uint64_t keep_files, keep_bytes;
	enum compression compression;

	/* The flight recorder's, whose incidents are the files. */
	uint64_t before_ns, after_ns, memory_bytes;
	bool after_given;
	const char *trigger;

	/* Worked out from the others. */
	bool is_pcap, pcap_nanoseconds; /* from --format and --nano */
	bool is_series;
	bool is_dated; /* the path is a pattern for strftime(3) */
};

extern const struct option_spec writer_group[];

/* Checks the options against each other, once all are parsed, and works out what -W means. */
int writer_options_settle(struct writer_options *options);

/* How long -G with -W lets a live capture last, also on an idle link. 0 if there is no end. */
uint64_t writer_duration_ns(const struct writer_options *options);

/*
 * root_helper.c: a child process that keeps our present privileges, to change a file later in a
 * directory that is closed to the user we become. setfsuid() could do that only if the process that
 * parses packets kept the right to become root again. It sees ctx as it was at the start, and takes
 * nothing from us but the request's number.
 */

struct root_helper {
	int (*run)(void *ctx, int request); /* returns 0 or a negative errno, silently */
	void *ctx;
	pid_t pid; /* 0 if none is waiting */
	int socket;
};

int root_helper_start(struct root_helper *helper);
/* Runs the request, in this process if no helper was started. Silent. */
int root_helper_ask(struct root_helper *helper, int request);
/* The same, for the last request. */
int root_helper_run(struct root_helper *helper, int request);
void root_helper_dismiss(struct root_helper *helper);

/*
 * resolve.c: follows a path as the kernel would, but through no symbolic link that another user has
 * planted. openat2() cannot do this: it follows every link or none, and /var/run and /dev/stdout
 * are links.
 */

/* Whose files and links may be used, besides root's and our own. */
struct trust {
	bool everyone;
	struct user users[2]; /* the one we become, and the one who ran sudo */
};

struct resolved {
	int directory;		 /* for the caller to close */
	char name[NAME_MAX + 1]; /* in it; need not exist */
	bool is_descriptor;	 /* a link in /proc to an open file, as /dev/stdout is */
	struct user linked_by;	 /* if its change is set: a user whose link was followed */
	uid_t untrusted_uid;	 /* who owns the link that was refused, or 0 */
};

void trust_callers(struct trust *trust, const struct user *user);
bool is_trusted(const struct trust *trust, uid_t owner);

/* Silent. Returns -EACCES for an untrusted user's link. */
int resolve(const char *path, const struct trust *trust, struct resolved *resolved);

/*
 * Opens the directory of the path's last name, and sets *name to that. Only root, who has rights
 * to lend, is kept from other users' links. Returns a descriptor or a negative errno, silently.
 */
int resolve_parent(const char *path, const struct trust *trust, struct resolved *resolved,
		   const char **name);

/* Says why the path cannot be written, and returns the error. */
int cannot_resolve(const char *path, const struct resolved *resolved, int cause);
/* The same, when the user in linked_by may not write where the link leads. */
int refuse_link(const char *path, const struct resolved *resolved);

/*
 * pattern.c: the name that -w gives a series. Under -G or --before it is a pattern for strftime(3).
 */

/* The length of the leading directories that do not depend on the time, with the last slash. */
size_t pattern_fixed_len(const struct writer_options *options);

/* The name for this time, with room left to append a number. Silent. */
int pattern_expand(const struct writer_options *options, uint64_t time_ns, char name[PATH_MAX]);

/*
 * Finds what the name could stand for at any time: the dated directories of one level, counted from
 * 1, or with level 0 the files, with any ending. Returns 0, and then globfree() is due, or a
 * negative errno, silently.
 */
int pattern_find(const struct writer_options *options, unsigned int level, glob_t *found);

/*
 * series_label.c: how a file is known to belong to a series. A name proves nothing: "eth11" may
 * follow "eth1" or be somebody's only copy. So each file has a label in its section header, with
 * its sequence number and a hash of the series' name and its own. A copy under another name is
 * therefore not in the series, while the directory can be moved. Compressing a file labels it for
 * its new name, and adds " cut" if it lacks its closing statistics, which could otherwise be seen
 * only by unpacking it.
 */

#define LABEL_SIZE 64
/* A label takes this much room in a file, so that one can be written over another. */
#define STORED_LABEL_LEN 48
/* No section header that ipring writes is longer. */
#define SECTION_MAX_LEN 512

enum file_state { NOT_IN_SERIES, UNREADABLE, FINISHED, BEING_WRITTEN };

struct labelled_file {
	struct stat status;
	uint64_t sequence;
	bool compressed;
	bool cut; /* a failure or a kill ended it */
};

void label_make(const struct writer_options *options, const char *path, uint64_t sequence,
		char label[LABEL_SIZE]);

/* Writes over the comment of a section header, which must have STORED_LABEL_LEN bytes. */
void label_store(char *section, const char *label);

/* Makes the label in a file's first bytes hold for new_path. False if it is not this file's. */
bool label_rename(const struct writer_options *options, const char *path, const char *new_path,
		  uint64_t sequence, bool closed, char *section, size_t len);

/* Sets *file for a file that is FINISHED or BEING_WRITTEN. */
enum file_state label_examine(const struct writer_options *options, const char *path,
			      struct labelled_file *file);

/* Whether a pipe among the capture's inputs began with the label of a file of this name. */
bool label_came_by_pipe(const struct writer_options *options, const char *path,
			const struct ipring *capture);

/* Anyone can forge a label in a directory such as /tmp, to push the real files out of the bound. */
bool label_is_planted(const char *path, const struct stat *status, uid_t user);

/*
 * block_scan.c: how a file that ipring wrote ends, and whether it holds anything. All are silent.
 */

/* Whether an uncompressed file ends with statistics, as all do but after a failure or a kill. */
bool ends_with_statistics(int fd, off_t size);

/* Removes a torn last block from the uncompressed file of this status, and renews the status. */
void trim_torn_block(const char *path, struct stat *status);

/* Whether a file, compressed or not, is known to have neither a frame of any kind nor a drop. */
bool holds_nothing(const char *path);

/* Of len bytes of blocks: how many packets end after cut. *whole_len ends the last block before. */
uint64_t count_packets_after(const char *blocks, size_t len, size_t cut, size_t *whole_len);

/* 0 if the block is not a packet's. */
uint64_t packet_block_time_ns(const char *block);

/*
 * pcap_file.c: --format pcap. The library makes each pcapng block as ever, in a buffer of its own,
 * and this copies to the output what pcap has a place for. So both formats hold the same frames.
 */

struct pcap_file {
	struct ipring_buffer buffer; /* for the library's writer */
	void *block;
	struct output *output;
	bool nanoseconds, has_header;
};

/* Silent. */
int pcap_file_open(struct pcap_file *file, struct output *output, bool nanoseconds);
/* The on_flush of that writer, with the file as its ctx. */
void pcap_file_take_block(void *ctx);
/* Accepts a zeroed struct. */
void pcap_file_close(struct pcap_file *file);

/* As count_packets_after(), for pcap. */
uint64_t count_records_after(const char *records, size_t len, size_t cut, size_t *whole_len);

/* codec.c: the formats of -z. All functions are silent. */

/* What a file's name gains, such as ".gz". It is empty for COMPRESS_NONE. */
const char *codec_suffix(enum compression compression);
bool codec_is_suffix(const char *text);

/* By its contents. */
bool codec_is_compressed(int fd);

/* A file to compress, whose first head_len bytes are taken from head instead. */
struct codec_input {
	int fd; /* positioned after those bytes */
	const char *head;
	size_t head_len;
	const atomic_bool *cancelled; /* once it is set, compressing fails with -ECANCELED */
};

int codec_compress(enum compression compression, struct codec_input input, int to);

/* Reads the first bytes that a file stands for, compressed or not. fd is at its start. */
ssize_t codec_read_start(int fd, char *bytes, size_t size);

/*
 * compressed_copy.c: the compressed copy of one file. It is written under a name of its own, and
 * takes the file's place only once it is whole on the disk, so a kill or a crash at any moment
 * loses nothing.
 */

struct compressed_copy {
	int directory, original_fd, fd;
	const char *original; /* its name in the directory */
	struct stat original_status;
	char new_path[PATH_MAX];
	struct temp_file temp;
};

/*
 * All are silent. Writing fails with -ENOENT if path is no longer the series' file of that sequence
 * number. compressed_copy_close() is due either way, and removes a compressed copy that has
 * replaced nothing.
 */
int compressed_copy_write(struct compressed_copy *copy, const struct writer_options *options,
			  const struct trust *trust, const char *path, uint64_t sequence,
			  const atomic_bool *cancelled);
int compressed_copy_replace_original(struct compressed_copy *copy, struct stat *status);
void compressed_copy_close(struct compressed_copy *copy);

/* Removes the file if it is a compressed copy that a killed run has left. */
void compressed_copy_remove_if_stale(const char *path);
/* Removes the compressed copy of this file, if there is one. */
void compressed_copy_remove(const char *original_path);

/* compressor.c: compresses the finished files of a series, oldest first, on a thread of its own. */

struct compressor {
	const struct writer_options *options;
	const struct trust *trust;
	bool source_can_wait; /* as a file can, so there need be no backlog */
	struct worker worker;
	bool told_of_backlog;
	uint64_t passed_over; /* files, because the backlog was full */

	pthread_mutex_t lock;
	pthread_cond_t changed;
	TAILQ_HEAD(jobs, job) waiting, done;
	struct job *current;
	uint64_t waiting_count, waiting_bytes;
	int err;
	atomic_bool cancelled; /* the current job */
};

void compressor_init(struct compressor *compressor, const struct writer_options *options,
		     const struct trust *trust, bool source_can_wait);

/* ctx comes back from compressor_take_done(), unless it is NULL. Silent about memory. */
int compressor_add(struct compressor *compressor, const char *path, uint64_t sequence,
		   uint64_t bytes, void *ctx);

/* From now on the file of this ctx stays as it is, though it may be among those that are done. */
void compressor_withdraw(struct compressor *compressor, const void *ctx);

/* Returns the ctx of a file that has been replaced, with the new one's status, or NULL. */
void *compressor_take_done(struct compressor *compressor, struct stat *status);

/* If the source can wait, waits until nothing is left to do. */
void compressor_catch_up(struct compressor *compressor);

/* Waits for the backlog, unless a signal comes. Returns the first error, which has been said. */
int compressor_finish(struct compressor *compressor);

/* Leaves the backlog to the next run. Accepts a zeroed compressor. */
void compressor_free(struct compressor *compressor);

/*
 * retention.c: lists the finished files of a series, has them compressed, and removes the oldest
 * for --keep.
 */

/* The mode of the dated directories that a series makes. Others are never removed. */
#define PRIVATE_DIRECTORY 0700

struct retention {
	const struct writer_options *options;
	/* Oldest first; empty if the series needs no record of them. */
	STAILQ_HEAD(kept_files, kept_file) list;
	bool reads_files;
	uint64_t count, bytes;
	struct compressor compressor;
};

void retention_init(struct retention *retention, const struct writer_options *options,
		    const struct trust *trust, bool source_can_wait);
/* Removes no file. Accepts a zeroed struct. */
void retention_free(struct retention *retention);

/*
 * Takes in those of the named files that earlier runs wrote, but for the inputs, and trims a
 * block that a kill has torn. If there are any, it sets the sequence number that follows them and
 * the path of the newest.
 */
int retention_find(struct retention *retention, const glob_t *names, uid_t user,
		   const struct inputs *inputs, uint64_t *next_sequence, char newest[PATH_MAX]);

/* Before any is removed: lets go of them all if a pipe brings one, since others may follow it. */
void retention_spare_piped(struct retention *retention, const struct ipring *capture);

/* Takes in the files that another recorder has finished, and raises next_sequence. Silent. */
int retention_find_foreign(struct retention *retention, uint64_t *next_sequence);

/* Adds the newest. Silent. */
int retention_add(struct retention *retention, const char *path, const struct stat *status,
		  uint64_t sequence);

/* Before this run's first file: tidies up after earlier runs, and resumes compressing. Silent. */
int retention_take_over(struct retention *retention);

/* Removes old files until the current file may have this size. */
void retention_make_room(struct retention *retention, uint64_t bytes);

/* Removes old files until one more file is within the bound. */
void retention_make_room_for_file(struct retention *retention);

/* single_file.c: the one file, device or pipe that -w names, when there is no rotation. */

struct single_file {
	const struct writer_options *options;
	int fd;
	int directory;		 /* where the path leads, after its symbolic links */
	char name[NAME_MAX + 1]; /* in that directory */
	struct stat before;	 /* st_mode is 0 if we created the file */
	struct temp_file
		temp; /* if it has a name, fd is this file, which replaces the old one at the end */
	struct root_helper helper;
	bool opened, begun;
};

/*
 * Opens the file for the user that we are about to become, and leaves an existing file as it is.
 * single_file_close() is due either way.
 */
int single_file_open(struct single_file *single, const struct writer_options *options,
		     const struct user *user, const struct inputs *inputs);

/* The start has succeeded: empties the file, and makes it private. Silent. */
int single_file_begin(struct single_file *single);

/* Removes what was created but never begun. After a failed run, the temporary file replaces
 * nothing. */
int single_file_close(struct single_file *single, bool failed);

/*
 * series.c: a rotating capture is one series of files, which outlives the runs that write it. This
 * names and creates its files; retention.c keeps the bound.
 */

struct series {
	const struct writer_options *options;
	size_t fixed_len; /* of the name's leading directories that do not depend on the time */
	unsigned int dated_levels; /* of directories after those */
	struct retention retention;
	struct trust trust;
	struct resolved parent; /* the last one looked up, which tells of a refused link */

	/* The file that is being written, or else the newest. */
	char path[PATH_MAX];
	char label[LABEL_SIZE];
	char stem[PATH_MAX]; /* the path without its number */
	uint64_t next_sequence, next_number;
	uint64_t incident_ns; /* the time that all files of one incident are created with */
	bool taken_over;
};

/*
 * Finds the files of earlier runs, for the user who will go on, and removes nothing. The input,
 * if it is one of them, is spared. retention_free() is due even on failure.
 */
int series_open(struct series *series, const struct writer_options *options,
		const struct user *user, const struct inputs *inputs);

/* Whether this process may create files in the series' present directory, or in all of them. */
bool series_may_write_now(const struct series *series);
bool series_may_write_always(const struct series *series);

/*
 * Tidies up after earlier runs, and compresses what they left. The first series_create() does so
 * too. Silent.
 */
int series_take_over(struct series *series, uint64_t time_ns);

/*
 * Makes room for the next file, and creates it with the name for this time. The caller writes
 * series->label into its section header at once. Returns a descriptor or a negative errno, which is
 * -EBUSY if another run has begun to write the series.
 */
int series_create(struct series *series, uint64_t time_ns);

/* Counts the current file as finished, or removes it if it is empty. Silent. */
int series_finish(struct series *series, int fd);

/* savefile.c: where -w writes: standard output, one file, or the files of a series. */

struct savefile {
	const struct writer_options *options;
	enum { TO_STANDARD_OUTPUT, TO_SINGLE_FILE, TO_SERIES } kind;
	int fd;
	const char *path;      /* of the current file, for messages */
	const char *label;     /* for its section header, or NULL */
	uint64_t capabilities; /* that later files need */
	struct inputs inputs;
	struct single_file single;
	struct series series;
};

/*
 * The steps, in order. savefile_close() is due even if the first three fail.
 * Before savefile_begin(), a failure leaves everything as it was.
 */

/*
 * Before the capture opens, since looking through a long series takes time.
 * user_name is what -Z gave, or NULL.
 */
int savefile_prepare(struct savefile *savefile, const struct writer_options *options,
		     const struct ipring_options *source, const char *user_name);
/* While we are still root, about to become the user. */
int savefile_open(struct savefile *savefile, const struct user *user);
/* Makes fd the first file, and empty. */
int savefile_begin(struct savefile *savefile, const struct ipring *capture, uint64_t time_ns);

/* For a series. Silent. */
int savefile_rotate(struct savefile *savefile, uint64_t period_start_ns);
/* For a series: closes the current file, and leaves the next to savefile_rotate(). Silent. */
int savefile_end_file(struct savefile *savefile);
int savefile_close(struct savefile *savefile, bool failed);
