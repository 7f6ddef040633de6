/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/*
 * What a format of keys and values must define in order to use visit.h. There are two: JSON in
 * json_line.c, and Python objects in python/fields.c. They are bound at compile time, so that a
 * JSON line costs no call through a pointer.
 *
 * The format also defines struct visitor, struct key, KEY("name") to make a key of a literal, and
 * ITEM, the key of a value in a list.
 */
#include <ipring.h>

#include "macros.h"

#define VISITOR static always_inline

struct visitor;
struct key;

VISITOR void open_object(struct visitor *visitor, struct key key);
VISITOR void close_object(struct visitor *visitor);
VISITOR void open_list(struct visitor *visitor, struct key key);
VISITOR void close_list(struct visitor *visitor);

/* Returns where to write a short ASCII string that needs no escaping. */
VISITOR char *open_string(struct visitor *visitor, struct key key);
VISITOR void close_string(struct visitor *visitor, char *end);

VISITOR void visit_number(struct visitor *visitor, struct key key, uint32_t value);
/* Quicker, for a number below 10,000. */
VISITOR void visit_small(struct visitor *visitor, struct key key, uint32_t value);
VISITOR void visit_flag(struct visitor *visitor, struct key key, bool value);
/* Printable ASCII of any length, which may hold quotes and backslashes. */
VISITOR void visit_ascii(struct visitor *visitor, struct key key, const char *text);
/* For a value that is not there. A record leaves the key out. */
VISITOR void visit_absent(struct visitor *visitor, struct key key);

/* Kinds that a Python attribute gives in another form than a record does. */
VISITOR void visit_time(struct visitor *visitor, struct key key, uint64_t time_ns);
VISITOR void visit_interface(struct visitor *visitor, struct key key,
			     const struct ipring_interface *iface);
/* Any bytes but NUL. */
VISITOR void visit_untrusted(struct visitor *visitor, struct key key, const char *text);
VISITOR void visit_tcp_flags(struct visitor *visitor, struct key key, uint8_t flags);
VISITOR void visit_bytes(struct visitor *visitor, struct key key, const uint8_t *bytes, size_t len);

/* Whether this makes a Python attribute, which keeps what a record leaves out, as empty lists. */
VISITOR bool makes_attribute(const struct visitor *visitor);
/* Whether the output has no room for more DNS records. */
VISITOR bool is_full(const struct visitor *visitor);
