// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* One JSON object a packet: the visitor that writes the fields of fields.h as JSON. */
#include "print.h"

#include "format/append.h"

struct visitor {
	char *to;
	struct lines *lines;
	bool first; /* nothing is in the innermost object or list yet */
};

/* All that comes before a string value, as in ,"name":" and padded to be copied in whole words. */
struct key {
	const char *text;
	size_t len;
};

#define WORD	     8
#define PADDED(text) ((struct key){ text "\0\0\0\0\0\0\0", sizeof(text) - 1 })
#define KEY(name)    PADDED(",\"" name "\":\"")
#define ITEM	     PADDED(",\"")

#include "format/visit.h"

VISITOR char *open_string(struct visitor *visitor, struct key key)
{
	size_t padded_len = (key.len + WORD - 1) / WORD * WORD;

	if (visitor->first) {
		visitor->first = false;
		memcpy(visitor->to, key.text + 1, padded_len);
		return visitor->to + key.len - 1;
	}
	memcpy(visitor->to, key.text, padded_len);
	return visitor->to + key.len;
}

VISITOR void close_string(struct visitor *visitor, char *end)
{
	visitor->to = PUT(end, "\"");
}

/* Returns where to write a value that is not a string. */
VISITOR char *put_key(struct visitor *visitor, struct key key)
{
	key.len--;
	return open_string(visitor, key);
}

VISITOR void open_object(struct visitor *visitor, struct key key)
{
	visitor->to = PUT(put_key(visitor, key), "{");
	visitor->first = true;
}

VISITOR void close_object(struct visitor *visitor)
{
	visitor->to = PUT(visitor->to, "}");
	visitor->first = false;
}

VISITOR void open_list(struct visitor *visitor, struct key key)
{
	visitor->to = PUT(put_key(visitor, key), "[");
	visitor->first = true;
}

VISITOR void close_list(struct visitor *visitor)
{
	visitor->to = PUT(visitor->to, "]");
	visitor->first = false;
}

VISITOR void visit_number(struct visitor *visitor, struct key key, uint32_t value)
{
	visitor->to = put_u32(put_key(visitor, key), value);
}

VISITOR void visit_small(struct visitor *visitor, struct key key, uint32_t value)
{
	visitor->to = put_small(put_key(visitor, key), value);
}

VISITOR void visit_flag(struct visitor *visitor, struct key key, bool value)
{
	char *to = put_key(visitor, key);

	visitor->to = value ? PUT(to, "true") : PUT(to, "false");
}

VISITOR void visit_ascii(struct visitor *visitor, struct key key, const char *text)
{
	char *to = open_string(visitor, key);

	for (char byte; (byte = *text++); *to++ = byte)
		if (byte == '"' || byte == '\\')
			*to++ = '\\';
	close_string(visitor, to);
}

VISITOR void visit_absent(struct visitor *visitor, struct key key)
{
	(void)visitor;
	(void)key;
}

VISITOR void visit_time(struct visitor *visitor, struct key key, uint64_t time_ns)
{
	close_string(visitor,
		     put_rfc3339(open_string(visitor, key), &visitor->lines->second, time_ns));
}

VISITOR void visit_interface(struct visitor *visitor, struct key key,
			     const struct ipring_interface *iface)
{
	close_string(visitor, put_interface_name(open_string(visitor, key), visitor->lines, iface,
						 ESCAPE_JSON));
}

VISITOR void visit_untrusted(struct visitor *visitor, struct key key, const char *text)
{
	close_string(visitor, escape(open_string(visitor, key), text, strlen(text), ESCAPE_JSON));
}

VISITOR void visit_tcp_flags(struct visitor *visitor, struct key key, uint8_t flags)
{
	close_string(visitor,
		     put_snippet(open_string(visitor, key), &visitor->lines->tcp_flags[flags]));
}

VISITOR void visit_bytes(struct visitor *visitor, struct key key, const uint8_t *bytes, size_t len)
{
	close_string(visitor, put_base64(open_string(visitor, key), bytes, len));
}

VISITOR bool makes_attribute(const struct visitor *visitor)
{
	(void)visitor;
	return false;
}

VISITOR bool is_full(const struct visitor *visitor)
{
	return line_is_full(visitor->to, visitor->lines);
}

/* Not inlined, so that a line without options has the registers to itself. */
static __attribute__((noinline)) char *put_extras(char *to, struct lines *lines,
						  const struct ipring_packet *p)
{
	struct visitor *visitor = &(struct visitor){ .to = to, .lines = lines };
	const struct lines_options *asked = lines->options;
	unsigned int has = p->has;

	EXTRA_FIELDS(VISIT_FIELD, VISIT_FIELD)
	return visitor->to;
}

static char *format_owner(char *to, struct lines *lines, const struct ipring_packet *p)
{
	struct visitor *visitor = &(struct visitor){ .to = to, .lines = lines };

	OWNER_FIELDS(VISIT_FIELD, VISIT_FIELD)
	return visitor->to;
}

/* Each packet inside is a whole record, within that of the packet around it. */
static __attribute__((noinline)) char *put_tunnels(char *to, struct lines *lines,
						   const struct ipring_packet *p)
{
	struct visitor *visitor = &(struct visitor){ .to = to, .lines = lines };
	struct ipring_packet layers[IPRING_TUNNEL_DEPTH_MAX];
	unsigned int depth = 0;

	while (depth < ARRAY_SIZE(layers) &&
	       ipring_inner(p, lines->options->tunnels, &layers[depth], sizeof(*layers))) {
		unsigned int has = layers[depth].has;

		p = &layers[depth++];
		visit_tunnel(visitor, KEY("tunnel"), p);
		open_object(visitor, KEY("inner"));
		BASIC_FIELDS(VISIT_FIELD, VISIT_FIELD)
		if (p->owner)
			visitor->to = put_owner(visitor->to, lines, p, format_owner);
		visitor->to = put_extras(visitor->to, lines, p);
	}
	while (depth--)
		close_object(visitor);
	return visitor->to;
}

void json_packet(void *ctx, const struct ipring_packet *p)
{
	struct lines *lines = ctx;
	struct visitor *visitor = &(struct visitor){ .to = PUT(lines->output.cursor, "{"),
						     .lines = lines,
						     .first = true };
	unsigned int has = p->has;

	BASIC_FIELDS(VISIT_FIELD, VISIT_FIELD)
	if (unlikely(p->owner))
		visitor->to = put_owner(visitor->to, lines, p, format_owner);
	if (unlikely(lines->extras)) {
		visitor->to = put_extras(visitor->to, lines, p);
		if (lines->options->tunnels)
			visitor->to = put_tunnels(visitor->to, lines, p);
	}
	output_commit(&lines->output, PUT(visitor->to, "}\n"));
}
