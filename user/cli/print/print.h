/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* Prints a line of text or JSON for each packet. */
#include <ipring.h>
#include <stdbool.h>

#include "args/args.h"
#include "cli.h"
#include "escape.h"
#include "format/append.h"
#include "run/run.h"

/* lines_options.c: what the command line says about the lines. */

/* Each of these is in the order of its option's choices. */
enum format { FORMAT_TEXT, FORMAT_JSON, FORMAT_NONE, FORMAT_PCAP };
enum time_style { TIME_CLOCK, TIME_EPOCH, TIME_ISO, TIME_NONE, TIME_DELTA, TIME_ELAPSED };
enum precision { PRECISION_MICRO, PRECISION_NANO };

/* Of several, the last here wins, as in tcpdump. */
enum bytes_style { BYTES_NONE, BYTES_ASCII, BYTES_HEX, BYTES_HEX_ASCII };

struct lines_options {
	unsigned int format;
	bool format_given;
	bool pcap; /* is kept apart from format, which is still that of the lines of --print */
	unsigned int time_style;
	unsigned int time_letters; /* how many times -t was given */
	unsigned int precision;
	unsigned int bytes_style;
	bool bytes_with_link; /* the letter of that style was given twice */
	bool number, quiet;
	bool link_addresses, verbose, dns, names, checksums, payload;
	uint32_t tunnels; /* from tunnel_flags() */
};

extern const struct option_spec lines_group[];
/* --format for the commands that write no capture file. */
extern const struct option_spec format_group[];

/* Works out what the options mean together, once all are parsed. */
int lines_options_settle(struct lines_options *options);

/*
 * line.c: what text.c and json_line.c keep from one line to the next, and the pieces that both
 * write.
 */

#define NAME_CACHE_SIZE	 64
#define OWNER_CACHE_SIZE 4096
#define RECORD_ENDS_MAX	 4096

struct lines {
	struct output output;
	const struct lines_options *options;
	bool extras; /* some option adds to the line */
	bool align, colour;
	struct time_cache second;
	struct snippet zone; /* for TIME_ISO */
	uint64_t count;	     /* of packets; only shaped_text_packet() keeps it */
	uint64_t since_ns;   /* for TIME_DELTA and TIME_ELAPSED */
	struct snippet tcp_flags[256];
	struct cached_name {
		uint64_t serial;
		struct snippet name;
	} names[NAME_CACHE_SIZE];
	/* The text of recent owners. Pages that are never touched take no memory. */
	struct cached_owner {
		uint64_t serial;
		uint32_t len;
		char text[500]; /* enough for the JSON of a container in Kubernetes */
	} owners[OWNER_CACHE_SIZE];
	/* With -A, -x or -X: where each packet ends in the buffer, to count those not written. */
	uint32_t record_ends[RECORD_ENDS_MAX];
	unsigned int record_count;
};

/* In place of output_commit(), for a packet that takes any number of lines. */
void commit_several_lines(struct lines *lines, char *end);

char *put_uncached_name(char *to, struct lines *lines, const struct ipring_interface *iface,
			enum escape_style style);

static inline char *put_interface_name(char *to, struct lines *lines,
				       const struct ipring_interface *iface,
				       enum escape_style style)
{
	const struct cached_name *cached = &lines->names[iface->slot % NAME_CACHE_SIZE];

	if (likely(cached->serial == iface->serial))
		return put_snippet(to, &cached->name);
	return put_uncached_name(to, lines, iface, style);
}

/* Writes the fields of the packet's owner, in text or in JSON. */
typedef char *owner_formatter(char *to, struct lines *lines, const struct ipring_packet *packet);

/* For a packet that has an owner. */
char *put_owner(char *to, struct lines *lines, const struct ipring_packet *packet,
		owner_formatter *format);

/* Compressed DNS names can expand a hundredfold. Once the line is full, records are left out. */
static inline bool line_is_full(const char *to, const struct lines *lines)
{
	return to - lines->output.cursor > OUTPUT_RECORD_MAX / 2;
}

/* text_time.c: the first column of a text line. */

void cache_local_second(struct lines *lines, uint64_t time_ns);

static always_inline char *put_fraction(char *to, uint32_t ns, bool nano)
{
	uint32_t us = ns / 1000;

	memcpy(to, four_digits[us / 10000] + 2, 2);
	to = put_four_digits(to + 2, us % 10000);
	return nano ? mempcpy(to, four_digits[ns % 1000] + 1, 3) : to;
}

/* For TIME_CLOCK, TIME_EPOCH and TIME_ISO. */
static always_inline char *put_absolute_time(char *to, struct lines *lines, uint64_t time_ns,
					     bool nano)
{
	if (unlikely(time_ns >= lines->second.end_ns || time_ns < lines->second.start_ns))
		cache_local_second(lines, time_ns);
	to = put_snippet(to, &lines->second.text);
	to = put_fraction(to, time_ns - lines->second.start_ns, nano);
	return lines->zone.len ? put_snippet(to, &lines->zone) : to;
}

/* The packet's number and its time as the options ask for them, each with a space after it. */
char *put_line_start(char *to, struct lines *lines, uint64_t time_ns);

/* text_bytes.c: a packet's bytes under its line, laid out as by tcpdump's -A, -x and -X. */

/* Each row begins with a newline, and the last is left open. */
char *put_packet_bytes(char *to, const struct lines_options *options,
		       const struct ipring_packet *packet);

/*
 * text_detail.c: the text of fields that are more than a label and a value. fields.h says when each
 * is used.
 */

#define COLOUR_FAULT "\033[31m"
#define COLOUR_OFF   "\033[0m"

typedef char *text_writer(char *to, const struct lines *lines, const struct ipring_packet *packet);

text_writer put_icmp_type, put_fragment, put_malformed, put_macs, put_macs_of_arp, put_ip_options,
	put_tcp_options, put_arp_operation, put_quote, put_checksums, put_all_dns, put_payload;

static inline char *put_tcp_flags(char *to, const struct lines *lines,
				  const struct ipring_packet *packet)
{
	to = PUT(to, " [");
	if (packet->tcp.flags)
		to = put_snippet(to, &lines->tcp_flags[packet->tcp.flags]);
	else
		to = PUT(to, "none");
	return PUT(to, "]");
}

/* drop_text.c: why the kernel discarded a packet, in a line and in a sum at the end. */

text_writer put_drop;

/* Makes the consumer that counts discarded packets by reason. */
int drop_sum_create(struct consumer *consumer);

/* text.c */

/* An ipring_handler whose context is a struct lines. */
void text_packet(void *ctx, const struct ipring_packet *packet);
/* The same for a terminal and for options that change the line's shape. It is a little slower. */
void shaped_text_packet(void *ctx, const struct ipring_packet *packet);

/* json_line.c */

/* An ipring_handler whose context is a struct lines. */
void json_packet(void *ctx, const struct ipring_packet *packet);

/* printer.c: one line a packet, as text or JSON. */

/* Makes the consumer that prints a line for each packet. It must be closed even if this fails. */
int printer_create(struct consumer *consumer, const struct lines_options *options);

/* The part of that which opens standard output, and sets *handler for options->format. */
int lines_open(struct lines *lines, const struct lines_options *options, ipring_handler *handler);
