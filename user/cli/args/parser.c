// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "args.h"

#include <assert.h>
#include <ctype.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli.h"
#include "run/messages.h"

#define FIRST_LONG_ONLY 256
#define HELP_COLUMN	30
#define OPTIONS_MAX	256

/* Options, no two of which have the same name or letter. */
struct option_list {
	const struct option_spec *specs[OPTIONS_MAX];
	size_t count;
};

#define FIELD(name) offsetof(struct invocation, name)

/* clang-format off */
static const struct option_spec general_group[] = {
	{ 460, "help", 'h', NULL, "show this help", set_true, FIELD(help), 0, 0 },
	{ 470, "version", 'V', NULL, "show the version", set_true, FIELD(version), 0, 0 },
	{ 0 }
};
/* clang-format on */

static bool takes(const struct command_group *group, const struct option_spec *spec)
{
	if (!group->only)
		return true;
	for (const char *word = group->only; spec->name && *word; word += strspn(word, " ")) {
		size_t len = strcspn(word, " ");

		if (len == strlen(spec->name) && !strncmp(word, spec->name, len))
			return true;
		word += len;
	}
	return false;
}

static bool clash(const struct option_spec *a, const struct option_spec *b)
{
	return (a->letter && a->letter == b->letter) ||
	       (a->name && b->name && !strcmp(a->name, b->name));
}

/* Of two options that clash, the one that was added first stays. */
static void add_option(struct option_list *list, const struct option_spec *spec)
{
	for (size_t i = 0; i < list->count; i++)
		if (clash(list->specs[i], spec))
			return;
	assert(list->count < OPTIONS_MAX);
	list->specs[list->count++] = spec;
}

static void add_options_of(struct option_list *list, const struct command *command)
{
	for (const struct command_group *group = command->groups; group->specs; group++)
		for (const struct option_spec *spec = group->specs; spec->set; spec++)
			if (takes(group, spec))
				add_option(list, spec);
	for (const struct option_spec *spec = general_group; spec->set; spec++)
		add_option(list, spec);
}

static int compare_ranks(const void *first, const void *second)
{
	const struct option_spec *a = *(const struct option_spec *const *)first;
	const struct option_spec *b = *(const struct option_spec *const *)second;

	return (int)a->rank - (int)b->rank;
}

void print_options(const struct command *command)
{
	struct option_list list = { 0 };

	add_options_of(&list, command);
	qsort(list.specs, list.count, sizeof(struct option_spec *), compare_ranks);
	for (size_t i = 0; i < list.count; i++) {
		const struct option_spec *spec = list.specs[i];
		int width;

		if (!spec->name)
			continue;
		width = spec->letter ? printf("  -%c, ", spec->letter) : printf("      ");
		width += printf("--%s", spec->name);
		if (spec->value)
			width += printf(" %s", spec->value);
		if (width >= HELP_COLUMN - 1) {
			putchar('\n');
			width = 0;
		}
		printf("%*s%s\n", HELP_COLUMN - width, "", spec->help);
	}
}

/* The struct that the option fills, or NULL if the command does not take the option. */
static void *values_for(struct invocation *invocation, const struct option_spec *wanted)
{
	for (const struct command_group *group = invocation->command->groups; group->specs; group++)
		for (const struct option_spec *spec = group->specs; spec->set; spec++)
			if (spec == wanted && takes(group, spec))
				return (char *)invocation->options + group->offset;
	for (const struct option_spec *spec = general_group; spec->set; spec++)
		if (spec == wanted)
			return invocation;
	return NULL;
}

static bool is_file_list(const struct option_spec *spec)
{
	return spec->name && !strcmp(spec->name, "file-list");
}

static bool names_files(const struct option_spec *spec)
{
	return spec->letter == 'r' || is_file_list(spec);
}

static int apply(struct invocation *invocation, const struct option_spec *spec)
{
	void *values = values_for(invocation, spec);

	if (!values && spec->name)
		return usage_error("--%s does not apply to this command", spec->name);
	if (!values)
		return usage_error("unknown option -%c; see --help", spec->letter);
	if (names_files(spec) && invocation->command->with_file)
		invocation->command = invocation->command->with_file;
	return spec->set(values, spec, (struct argument){ spec->name, optarg });
}

/* key is getopt's ':' or '?', and word the argument that it read last. */
static int refuse(int key, const char *word)
{
	bool is_letter = optopt > ' ' && optopt < FIRST_LONG_ONLY;
	int err = tcpdump_refuse(optopt, word);

	if (err)
		return err;
	if (key == ':')
		return usage_error("%s needs a value", word);
	if (is_letter && word[1] != '-')
		return usage_error("unknown option -%c; see --help", optopt);
	return usage_error("unknown option %s; see --help", word);
}

/* What getopt returns for the option. */
static int key_of(const struct option_list *list, size_t index)
{
	return list->specs[index]->letter ?: FIRST_LONG_ONLY + (int)index;
}

static const struct option_spec *find_key(const struct option_list *list, int key)
{
	for (size_t i = 0; i < list->count; i++)
		if (key_of(list, i) == key)
			return list->specs[i];
	return NULL;
}

/* -V alone asks for the version. With a word after it, it is tcpdump's list of files. */
static const struct option_spec *find_option(const struct option_list *list, int key, char **argv)
{
	char *next = argv[optind];

	if (key != 'V' || argv[optind - 1][1] == '-' || !next || (next[0] == '-' && next[1]))
		return find_key(list, key);
	optarg = argv[optind++];
	for (size_t i = 0; i < list->count; i++)
		if (is_file_list(list->specs[i]))
			return list->specs[i];
	return NULL;
}

/* Both arrays begin zeroed. */
static void describe_to_getopt(const struct option_list *list, char *letters, struct option *names)
{
	*letters++ = ':';
	for (size_t i = 0; i < list->count; i++) {
		const struct option_spec *spec = list->specs[i];
		struct option option = { spec->name, !!spec->value, NULL, key_of(list, i) };

		if (option.name)
			*names++ = option;
		option.name = tcpdump_long_name(spec->letter);
		if (option.name)
			*names++ = option;
		if (spec->letter)
			*letters++ = spec->letter;
		if (spec->letter && spec->value)
			*letters++ = ':';
	}
}

int parse_arguments(struct invocation *invocation, const struct command *const *all_commands,
		    int argc, char **argv)
{
	struct option names[2 * OPTIONS_MAX + 1] = { 0 };
	char letters[2 * OPTIONS_MAX + 2] = "";
	struct option_list list = { 0 };
	/* In "attach -V eth0" the word is an interface, and -V asks for the version. */
	bool takes_list = invocation->as_tcpdump || !strcmp(invocation->command->name, "read");
	int key;

	add_options_of(&list, invocation->command);
	for (; *all_commands; all_commands++)
		add_options_of(&list, *all_commands);
	describe_to_getopt(&list, letters, names);
	while ((key = getopt_long(argc, argv, letters, names, NULL)) != -1) {
		const struct option_spec *spec =
			takes_list ? find_option(&list, key, argv) : find_key(&list, key);
		int err;

		/* tcpdump's --count has no value, so getopt has taken the next word for one. */
		if (spec && optarg == argv[optind - 1] && !strcmp(argv[optind - 2], "--count") &&
		    !isdigit((unsigned char)*optarg))
			return tcpdump_refuse(0, "--count");
		err = spec ? apply(invocation, spec) : refuse(key, argv[optind - 1]);
		if (err)
			return err;
	}
	invocation->word_count = argc - optind;
	invocation->words = argv + optind;
	return 0;
}
