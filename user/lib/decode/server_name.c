// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* The hello is in RFC 8446, 4.1.2, its server_name in RFC 6066, 3, and the request in RFC 9112. */
#include "names.h"

#include <string.h>
#include <strings.h>
#include <sys/param.h>

#include "bytes.h"

#define VERSION_AND_RANDOM_LEN 34
#define EXTENSION_SERVER_NAME  0
#define NAME_TYPE_HOST	       0
#define PROXY_V2_LENGTH_AT     14

struct piece {
	const uint8_t *bytes;
	size_t len;
	bool cut; /* it was to be longer */
};

static struct piece take(struct piece *from, size_t len)
{
	struct piece taken = { from->bytes, MIN(len, from->len), len > from->len };

	from->bytes += taken.len;
	from->len -= taken.len;
	return taken;
}

static size_t take_number(struct piece *from, size_t size)
{
	struct piece digits = take(from, size);
	size_t number = 0;

	for (size_t i = 0; i < digits.len; i++)
		number = number << 8 | digits.bytes[i];
	return number;
}

/* What follows a length of size bytes. */
static struct piece take_vector(struct piece *from, size_t size)
{
	return take(from, take_number(from, size));
}

/* A NUL is spelled out, or a name could pass for the start of itself. */
static void copy_name(char *name, struct piece from)
{
	size_t len = 0;

	for (size_t i = 0; i < from.len; i++) {
		const char *text = from.bytes[i] ? (const char *)&from.bytes[i] : "\\x00";
		size_t size = from.bytes[i] ? 1 : strlen(text);

		if (len + size >= IPRING_SERVER_NAME_SIZE)
			break;
		memcpy(name + len, text, size);
		len += size;
	}
	name[len] = '\0';
}

static void find_in_hello(struct piece hello, char *name)
{
	struct piece extensions;

	take(&hello, VERSION_AND_RANDOM_LEN);
	take_vector(&hello, 1); /* the session's id */
	take_vector(&hello, 2); /* cipher suites */
	take_vector(&hello, 1); /* compression methods */
	extensions = take_vector(&hello, 2);
	while (extensions.len) {
		size_t type = take_number(&extensions, 2);
		struct piece data = take_vector(&extensions, 2), list, host;

		if (type != EXTENSION_SERVER_NAME)
			continue;
		list = take_vector(&data, 2);
		if (take_number(&list, 1) != NAME_TYPE_HOST)
			return;
		host = take_vector(&list, 2);
		if (!host.cut)
			copy_name(name, host);
		return;
	}
}

bool read_handshake_name(const uint8_t *bytes, size_t len, bool last,
			 char name[IPRING_SERVER_NAME_SIZE])
{
	struct piece message = { .bytes = bytes, .len = len }, hello;

	*name = '\0';
	if (len < HANDSHAKE_HEADER_LEN)
		return last;
	if (take_number(&message, 1) != TLS_CLIENT_HELLO)
		return true;
	hello = take_vector(&message, 3);
	if (hello.cut && !last)
		return false;
	find_in_hello(hello, name);
	return true;
}

static bool read_hello_name(const uint8_t *bytes, size_t len, bool last,
			    char name[IPRING_SERVER_NAME_SIZE])
{
	struct piece records = { .bytes = bytes, .len = len };
	uint8_t joined[HELLO_MAX];
	size_t joined_len = 0;

	while (records.len && *records.bytes == TLS_HANDSHAKE) {
		struct piece record;

		take(&records, TLS_RECORD_LEN - 2);
		record = take_vector(&records, 2);
		memcpy(joined + joined_len, record.bytes, record.len);
		joined_len += record.len;
	}
	return read_handshake_name(joined, joined_len, last || records.len, name);
}

/* Returns false if no whole line is left. */
static bool take_line(struct piece *from, struct piece *line)
{
	const uint8_t *end = memchr(from->bytes, '\n', from->len);

	if (!end)
		return false;
	*line = take(from, end + 1 - from->bytes);
	line->len -= line->len > 1 && end[-1] == '\r' ? 2 : 1;
	return true;
}

static bool is_request_line(struct piece line)
{
	const size_t len = strlen(" HTTP/1.1");

	return line.len > len && !memcmp(line.bytes + line.len - len, " HTTP/1.", len - 1);
}

static bool is_blank(uint8_t byte)
{
	return byte == ' ' || byte == '\t';
}

/* It ends at a lone CR too, after which some servers see the next field. */
static struct piece field_value(struct piece value)
{
	const uint8_t *end = memchr(value.bytes, '\r', value.len);

	if (end)
		value.len = end - value.bytes;
	while (value.len && is_blank(*value.bytes))
		take(&value, 1);
	while (value.len && is_blank(value.bytes[value.len - 1]))
		value.len--;
	return value;
}

static bool read_request_name(const uint8_t *bytes, size_t len, bool last,
			      char name[IPRING_SERVER_NAME_SIZE])
{
	struct piece head = { .bytes = bytes, .len = len }, line;

	*name = '\0';
	if (!take_line(&head, &line))
		return last;
	if (!is_request_line(line))
		return true;
	while (take_line(&head, &line)) {
		struct piece field = take(&line, strlen("host:"));

		if (!field.len)
			return true;
		if (!*name && !field.cut &&
		    !strncasecmp((const char *)field.bytes, "host:", field.len))
			copy_name(name, field_value(line));
	}
	return last;
}

enum hello_kind hello_kind_at(const uint8_t *bytes, size_t len)
{
	uint8_t start[HELLO_START_LEN] = { 0 };

	if (len)
		memcpy(start, bytes, MIN(len, sizeof(start)));
	return hello_kind_of((uint64_t)load_be32(start) << 32 | load_be32(start + 4), len);
}

/* Version 1 is a line, and 2 states its length. Leaves nothing if the header goes on. */
static void skip_proxy_header(struct piece *stream)
{
	struct piece line;

	if (*stream->bytes != 'P') {
		take(stream, PROXY_V2_LENGTH_AT);
		take_vector(stream, 2);
	} else if (!take_line(stream, &line)) {
		take(stream, stream->len);
	}
}

enum progress read_stream_name(const uint8_t *bytes, size_t len, bool last,
			       char name[IPRING_SERVER_NAME_SIZE])
{
	struct piece stream = { .bytes = bytes, .len = len };
	enum hello_kind kind;
	size_t limit;
	bool over;

	*name = '\0';
	while ((kind = hello_kind_at(stream.bytes, stream.len)) == HELLO_PROXY)
		skip_proxy_header(&stream);
	if (!kind)
		return last || stream.len >= HELLO_START_LEN ? HELLO_IS_OVER : HELLO_MAY_COME;
	limit = kind == HELLO_TLS ? HELLO_MAX : REQUEST_MAX;
	over = (kind == HELLO_TLS ? read_hello_name : read_request_name)(
		stream.bytes, MIN(stream.len, limit), last || stream.len >= limit, name);
	return over ? HELLO_IS_OVER : HELLO_GOES_ON;
}
