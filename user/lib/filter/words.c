// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "compile.h"

#include <ctype.h>
#include <string.h>

static bool is_word_character(char character)
{
	return character > 0 && (isalnum(character) || strchr("_.-:\\", character));
}

const char *skip_byte_order_mark(const char *text)
{
	static const char mark[] = "\xef\xbb\xbf";

	return strncmp(text, mark, strlen(mark)) ? text : text + strlen(mark);
}

struct word word_at(const char *text)
{
	int len = 0;

	while (*(text += strspn(text, " \t\r\n\f\v")) == '#')
		text += strcspn(text, "\r\n");
	while (is_word_character(text[len]))
		len++;
	if (len || !*text)
		return (struct word){ text, len };
	if (!strncmp(text, "&&", 2) || !strncmp(text, "||", 2) || !strncmp(text, "!=", 2))
		return (struct word){ text, 2 };
	return (struct word){ text, 1 };
}

struct word word_after(struct word word)
{
	return word_at(word.text + word.len);
}

bool word_is(struct word word, const char *text)
{
	return *word.text == *text && !strncmp(word.text, text, word.len) && !text[word.len];
}

bool word_is_and(struct word word)
{
	return word_is(word, "and") || word_is(word, "&&");
}

bool word_is_or(struct word word)
{
	return word_is(word, "or") || word_is(word, "||");
}

bool word_is_not(struct word word)
{
	return word_is(word, "not") || word_is(word, "!");
}
