/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* The command line: options, their values, and the words of a filter. */
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* values.c: parsers for option values. Each says what is wrong, naming the option. */

/* The option being parsed. */
struct argument {
	const char *name; /* the long one */
	const char *value;
};

int parse_count(struct argument argument, uint64_t min, uint64_t max, uint64_t *count);

/* Takes K, M, G and T as powers of 1024. A bare number counts in bare_unit bytes. */
int parse_size(struct argument argument, uint64_t bare_unit, uint64_t max, uint64_t *bytes);

/* Above zero, fractions allowed. */
int parse_seconds(struct argument argument, uint64_t *ns);

/* For a command that has taken all the words that it wants. */
int refuse_words(int count, char **words);

/* choices is "one|two|three"; *index counts from 0. Case is ignored. */
int parse_choice(struct argument argument, const char *choices, unsigned int *index);

/* With spaces between them, for the caller to free. Silently returns NULL if memory is short. */
char *join_words(int count, char **words);

/*
 * spec.c: how an option is declared. A group is an array of specs that ends with { 0 }. It fills
 * one struct, and lives beside the code that reads that struct.
 */

struct option_spec {
	unsigned int
		rank; /* --help lists a command's options by rising rank, whatever their group */
	const char *name; /* NULL for a letter that --help leaves out */
	char letter;
	const char *value; /* its name in the help, or the choices; NULL if it takes none */
	const char *help;
	int (*set)(void *values, const struct option_spec *spec, struct argument argument);
	size_t field; /* offset in values, which is the group's struct */
	uint64_t min, max;
};

#define SETTER(name)                                                     \
	int name(void *values __attribute__((unused)),                   \
		 const struct option_spec *spec __attribute__((unused)), \
		 struct argument argument __attribute__((unused)))

/* The usual setters, each with the type of its field. */
SETTER(set_nothing);
SETTER(set_true);    /* bool */
SETTER(set_flag);    /* uint32_t, which gains the bits of max */
SETTER(set_string);  /* const char * */
SETTER(set_count);   /* uint64_t, from min to max */
SETTER(set_seconds); /* uint64_t, in nanoseconds */
SETTER(set_choice);  /* unsigned int, the index among the choices */

/* What a command declares: its help, its options and how it runs. */

/* A group of options, as one command takes it. */
struct command_group {
	const struct option_spec *specs;
	size_t offset;	  /* of the group's struct in the command's options */
	const char *only; /* the long names that the command takes, as "one two"; NULL for all */
};

struct command {
	const char *name;
	const char *operands, *summary, *examples; /* for --help */
	const struct command_group *groups;	   /* ends with { 0 } */
	size_t options_size; /* of the command's own struct, which begins zeroed */
	/* The command that -r FILE turns this one into, or NULL. Both have the same struct. */
	const struct command *with_file;
	/* words are the arguments that were not options. */
	int (*run)(void *options, int count, char **words);
};

/* parser.c: a command's groups of options drive both parsing and --help. */

struct invocation {
	const struct command *command; /* -r may change it */
	void *options;		       /* the command's struct */
	bool as_tcpdump;	       /* the line names no command */
	bool help, version;
	int word_count;
	char **words; /* the arguments that are not options */
};

/*
 * Takes an invocation with its command and options set, and fills in the rest. argv[0] is skipped.
 * all_commands ends with NULL, and serves to tell another command's option from an unknown one.
 */
int parse_arguments(struct invocation *invocation, const struct command *const *all_commands,
		    int argc, char **argv);
void print_options(const struct command *command);

/* filter_start.c */

/*
 * Whether the words, at least one, begin as a filter does, and not as a command or an interface.
 * Only the start is judged, so that a mistake further on is reported as one in the filter.
 */
bool starts_filter(int count, char **words);

/* tcpdump.c: tcpdump's options that ipring spells differently, or lacks. */

/* tcpdump's long name for the letter if it is not ipring's, or else NULL. */
const char *tcpdump_long_name(char letter);

/*
 * For an option that getopt could not take: its letter, or 0 and the word. If tcpdump has it, says
 * what to use instead and returns -EUSAGE. Otherwise returns 0.
 */
int tcpdump_refuse(int letter, const char *word);
