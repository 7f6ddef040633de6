// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "escape.h"

#include <locale.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <wchar.h>
#include <wctype.h>

#include "format/append.h"

static bool is_plain_ascii(uint8_t byte, enum escape_style style)
{
	if (byte == '"' || byte == '\\')
		return style == ESCAPE_MESSAGE;
	if (byte == ' ')
		return style != ESCAPE_COLUMN;
	return byte > ' ' && byte < 0x7f;
}

/* The C library calls these printable, but they are blank, or turn the text around. */
static bool is_invisible(wchar_t character)
{
	return character == 0xa0 || character == 0x61c || character == 0xfeff ||
	       (character >= 0x2000 && character <= 0x200f) ||
	       (character >= 0x2028 && character <= 0x202f) ||
	       (character >= 0x2060 && character <= 0x206f);
}

/* The length of the UTF-8 character at bytes, or 0, whatever the user's locale. */
static size_t read_character(const uint8_t *bytes, size_t len, wchar_t *character, bool *printable)
{
	static locale_t utf8;
	locale_t previous;
	size_t used;

	if (!utf8)
		utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
	previous = uselocale(utf8);
	used = mbrtowc(character, (const char *)bytes, len, &(mbstate_t){ 0 });
	if (used < 2 || used > 4 || *character > 0x10ffff)
		used = 0;
	*printable =
		used && iswprint(*character) && !iswspace(*character) && !is_invisible(*character);
	uselocale(previous);
	return used;
}

char *escape(char *to, const void *bytes, size_t len, enum escape_style style)
{
	const uint8_t *from = bytes, *end = from + len;

	while (from < end) {
		bool printable = is_plain_ascii(*from, style);
		wchar_t character = *from;
		size_t used = 1;

		if (printable) {
			*to++ = (char)*from++;
			continue;
		}
		if (*from >= 0x80)
			used = read_character(from, end - from, &character, &printable);
		if (printable || (style == ESCAPE_JSON && used == 4)) {
			to = mempcpy(to, from, used);
		} else if (style == ESCAPE_JSON && used) {
			to = put_hex(PUT(to, "\\u"), character, 4);
		} else {
			to = put_hex(stpcpy(to, style == ESCAPE_JSON ? "\\\\x" : "\\x"), *from, 2);
			used = 1;
		}
		from += used;
	}
	return to;
}
