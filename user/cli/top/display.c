// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "top.h"

#include <curses.h>
#include <stdio.h>

struct text scaled(double value)
{
	static const char *const prefixes[] = { "", "k", "M", "G", "T", "P", "E" };
	struct text out;
	size_t power = 0;
	int decimals = 0;

	for (; value >= 999.5 && power < ARRAY_SIZE(prefixes) - 1; power++)
		value /= 1000;
	if (power && value < 99.95)
		decimals = value < 9.995 ? 2 : 1;
	snprintf(out.text, sizeof(out.text), "%.*f%s", decimals, value, prefixes[power]);
	return out;
}

int colour_of(const struct display *display, int colour)
{
	return display->colour ? (int)COLOR_PAIR(colour) : 0;
}

void write_at(int y, int x, int attributes, const char *format, ...)
{
	char line[1024];
	va_list args;

	va_start(args, format);
	vsnprintf(line, sizeof(line), format, args);
	va_end(args);
	attrset(attributes);
	if (x < COLS)
		mvaddnstr(y, x, line, COLS - x);
}

void write_cell(int y, int x, int attributes, const char *cell)
{
	attrset(attributes);
	mvaddstr(y, x, cell);
}

void write_bar_cell(const struct display *display, int y, int x, int dir)
{
	static const char *const cells[][2] = { { "<", ">" }, { "█", "▒" } };

	write_cell(y, x, colour_of(display, COLOUR_IN + dir), cells[display->unicode][dir]);
}

void write_drops(const struct display *display, int y, int x, const struct ipring_drop_count *list)
{
	char text[sizeof(", 18446744073709551615 ") + IPRING_DROP_NAME_MAX];

	for (const struct ipring_drop_count *count = list; count->reason && x < COLS; count++) {
		int len = snprintf(text, sizeof(text), "%s%.5s %s", count == list ? "" : ", ",
				   scaled((double)count->packets).text, count->reason);

		write_at(y, x, colour_of(display, COLOUR_ALARM), "%s", text);
		x += len;
	}
}
