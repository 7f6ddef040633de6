/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* Expands the rows of fields.h to the part of a text line that follows its columns. */
#include "escape.h"
#include "format/append.h"
#include "format/fields.h"
#include "format/format.h"

/* What follows a label, for each kind of field that has one. */
#define text_number	     put_u32
#define text_small	     put_small
#define text_address	     put_address
#define text_name	     stpcpy
#define text_mac	     put_mac
#define text_container	     put_short_container
#define text_flag(to, value) (to)

static inline char *text_untrusted(char *to, const char *text)
{
	return escape(to, text, strlen(text), ESCAPE_COLUMN);
}

static inline char *text_vlans(char *to, const struct ipring_packet *packet)
{
	for (unsigned int i = 0; i < packet->vlan_count; i++)
		to = PUT(put_small(to, packet->vlan[i]), ",");
	return to - 1;
}

static inline char *text_labels(char *to, const struct ipring_packet *packet)
{
	for (unsigned int i = 0; i < mpls_label_count(packet); i++)
		to = PUT(put_u32(to, mpls_label(packet, i)), ",");
	return to - 1;
}

/* A row's text becomes the name of one of the three macros below, and more arguments for it. */
#define COLUMN			   WRITE_NOTHING,
#define TEXT_WITH(attribute)	   WRITE_NOTHING,
#define TEXT(part, label)	   WRITE_LABELLED, part, label, true
#define TEXT_IF(part, label, test) WRITE_LABELLED, part, label, test
#define TEXT_BY(part, function)	   WRITE_BY, part, function

#define WRITE_NOTHING(...)
#define WRITE_LABELLED(kind, value, wanted, part, label, test) \
	if (here == (part) && (wanted) && (test))              \
		to = text_##kind(PUT(to, label), value);
#define WRITE_BY(kind, value, wanted, part, function) \
	if (here == (part) && (wanted))               \
		to = function(to, lines, p);

#define WRITE_WITH(kind, value, wanted, macro, ...) macro(kind, value, wanted, __VA_ARGS__)

/* Appends the field to "to" if its part is "here", a constant, so that other rows cost nothing. */
#define TEXT_FIELD(attribute, key, kind, value, applies, shown, text) \
	WRITE_WITH(kind, value, (shown) && (applies), text)
