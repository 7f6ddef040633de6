// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* The attributes and to_dict() of Packet and FlowRecord, expanded from the lists of fields. */
#include "fields.h"

#include "flow_fields.h"
#include "format/append.h"

#define DEPTH_MAX      12  /* the deepest is a DNS record in "more_dns" in three tunnels, at 8 */
#define SHORT_TEXT_MAX 512 /* the longest is an option of 40 bytes */

struct key {
	const char *text;
	PyObject **interned; /* made at its first use, and kept */
};

#define KEY(name)                                \
	({                                       \
		static PyObject *interned;       \
		(struct key){ name, &interned }; \
	})
#define ITEM ((struct key){ NULL, NULL })

struct visitor {
	const struct packet *packet;
	bool attribute;
	bool failed; /* with an exception set */
	PyObject *result;
	PyObject *open[DEPTH_MAX]; /* the dicts and lists being filled, which result owns */
	unsigned int depth;
	struct key string_key;
};

/* Between open_string() and close_string(). The GIL guards it. */
static char short_text[SHORT_TEXT_MAX + PUT_SLACK];

static packet_maker *copy_packet;

#include "format/visit.h"

static int store(PyObject *container, struct key key, PyObject *value)
{
	if (!key.text)
		return PyList_Append(container, value);
	if (!*key.interned)
		*key.interned = PyUnicode_InternFromString(key.text);
	return *key.interned ? PyDict_SetItem(container, *key.interned, value) : -1;
}

/* Takes over the value, which is NULL after a failure. */
static void add(struct visitor *visitor, struct key key, PyObject *value)
{
	visitor->failed |= !value;
	if (!visitor->depth) {
		visitor->result = value;
		return;
	}
	if (!visitor->failed)
		visitor->failed = store(visitor->open[visitor->depth - 1], key, value);
	Py_XDECREF(value);
}

static PyObject *finish(struct visitor *visitor)
{
	if (visitor->failed)
		Py_CLEAR(visitor->result);
	return visitor->result;
}

static void open_container(struct visitor *visitor, struct key key, PyObject *container)
{
	add(visitor, key, container);
	visitor->open[visitor->depth++] = container;
}

static PyObject *ascii_text(const char *text, size_t len)
{
	return PyUnicode_DecodeASCII(text, (Py_ssize_t)len, NULL);
}

VISITOR void open_object(struct visitor *visitor, struct key key)
{
	open_container(visitor, key, PyDict_New());
}

VISITOR void close_object(struct visitor *visitor)
{
	visitor->depth--;
}

VISITOR void open_list(struct visitor *visitor, struct key key)
{
	open_container(visitor, key, PyList_New(0));
}

VISITOR void close_list(struct visitor *visitor)
{
	visitor->depth--;
}

VISITOR char *open_string(struct visitor *visitor, struct key key)
{
	visitor->string_key = key;
	return short_text;
}

VISITOR void close_string(struct visitor *visitor, char *end)
{
	add(visitor, visitor->string_key, ascii_text(short_text, end - short_text));
}

VISITOR void visit_number(struct visitor *visitor, struct key key, uint32_t value)
{
	add(visitor, key, PyLong_FromUnsignedLong(value));
}

VISITOR void visit_small(struct visitor *visitor, struct key key, uint32_t value)
{
	visit_number(visitor, key, value);
}

VISITOR void visit_flag(struct visitor *visitor, struct key key, bool value)
{
	add(visitor, key, PyBool_FromLong(value));
}

VISITOR void visit_ascii(struct visitor *visitor, struct key key, const char *text)
{
	add(visitor, key, ascii_text(text, strlen(text)));
}

VISITOR void visit_absent(struct visitor *visitor, struct key key)
{
	if (visitor->attribute)
		add(visitor, key, Py_BuildValue(""));
}

VISITOR void visit_time(struct visitor *visitor, struct key key, uint64_t time_ns)
{
	static struct time_cache second;

	if (visitor->attribute)
		add(visitor, key, PyFloat_FromDouble((double)time_ns / 1e9));
	else
		close_string(visitor, put_rfc3339(open_string(visitor, key), &second, time_ns));
}

/* A byte that is not UTF-8 reads as \xNN in a record, and as in os.fsdecode() in the attribute. */
VISITOR void visit_interface(struct visitor *visitor, struct key key,
			     const struct ipring_interface *iface)
{
	PyObject *name = ORIGIN_NAME(visitor->packet->origin);

	if (visitor->attribute)
		Py_INCREF(name);
	else
		name = PyUnicode_DecodeUTF8(iface->name,
					    (Py_ssize_t)strnlen(iface->name, NAME_SHOWN_MAX),
					    "backslashreplace");
	add(visitor, key, name);
}

VISITOR void visit_untrusted(struct visitor *visitor, struct key key, const char *text)
{
	if (visitor->attribute)
		add(visitor, key, PyUnicode_DecodeFSDefault(text));
	else
		add(visitor, key,
		    PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "backslashreplace"));
}

VISITOR void visit_tcp_flags(struct visitor *visitor, struct key key, uint8_t flags)
{
	if (visitor->attribute)
		visit_number(visitor, key, flags);
	else
		close_string(visitor,
			     put_flag_letters(open_string(visitor, key), flags, TCP_FLAG_LETTERS));
}

static PyObject *base64_text(const uint8_t *bytes, size_t len)
{
	PyObject *text = PyUnicode_New((Py_ssize_t)((len + 2) / 3 * 4), 0x7f);

	if (text)
		put_base64(PyUnicode_DATA(text), bytes, len);
	return text;
}

VISITOR void visit_bytes(struct visitor *visitor, struct key key, const uint8_t *bytes, size_t len)
{
	add(visitor, key, visitor->attribute ? bytes_of(bytes, len) : base64_text(bytes, len));
}

VISITOR bool makes_attribute(const struct visitor *visitor)
{
	return visitor->attribute;
}

VISITOR bool is_full(const struct visitor *visitor)
{
	return visitor->failed;
}

/* Packet.vlan and Packet.mpls are tuples, and every other attribute is as the visitor made it. */
static PyObject *as_attribute(const char *kind, PyObject *value)
{
	if (value && (!strcmp(kind, "vlans") || !strcmp(kind, "labels")))
		Py_SETREF(value, PyList_AsTuple(value));
	return value;
}

#define NO_ATTRIBUTE(...)
#define GETTER(name, key, kind, value, applies, shown, text)                                     \
	static PyObject *get_##name(PyObject *self, void *Py_UNUSED(closure))                    \
	{                                                                                        \
		const struct ipring_packet *p = VIEW(self);                                      \
		__attribute__((unused)) unsigned int has = p->has;                               \
		struct visitor visitor = { .packet = (struct packet *)self, .attribute = true }; \
                                                                                                 \
		if (!(applies))                                                                  \
			Py_RETURN_NONE;                                                          \
		visit_##kind(&visitor, ITEM, value);                                             \
		return as_attribute(#kind, finish(&visitor));                                    \
	}
BASIC_FIELDS(GETTER, NO_ATTRIBUTE)
OWNER_FIELDS(GETTER, NO_ATTRIBUTE)
EXTRA_FIELDS(GETTER, NO_ATTRIBUTE)

static PyObject *checksum_name(enum ipring_checksum checksum)
{
	return PyUnicode_FromString(ipring_checksum_name(checksum));
}

static PyObject *get_tunnel(PyObject *self, void *Py_UNUSED(closure))
{
	struct visitor visitor = { .packet = (struct packet *)self };
	struct ipring_packet inner;

	if (!ipring_inner(VIEW(self), visitor.packet->flags, &inner, sizeof(inner)))
		Py_RETURN_NONE;
	visit_tunnel(&visitor, ITEM, &inner);
	return finish(&visitor);
}

static PyObject *get_inner(PyObject *self, void *Py_UNUSED(closure))
{
	const struct packet *outer = (struct packet *)self;
	struct ipring_packet inner;

	if (!ipring_inner(&outer->view, outer->flags, &inner, sizeof(inner)))
		Py_RETURN_NONE;
	return copy_packet(&inner, outer->origin, outer->owner, outer->flags);
}

/* Attributes that have no key of their own in a record. */
#define PYTHON_ONLY(ATTRIBUTE)                                                               \
	ATTRIBUTE(time_ns, PyLong_FromUnsignedLongLong(p->time_ns))                          \
	ATTRIBUTE(link_header, bytes_of(p->frame, Py_MIN(p->link_len, p->frame_captured)))   \
	ATTRIBUTE(frame, bytes_of(p->ip, p->captured))                                       \
	ATTRIBUTE(from_owner, p->owner ? PyBool_FromLong(p->from_owner) : Py_BuildValue("")) \
	ATTRIBUTE(connection,                                                                \
		  p->owner ? PyLong_FromUnsignedLongLong(p->connection) : Py_BuildValue("")) \
	ATTRIBUTE(ip_checksum, checksum_name(ipring_ip_checksum(p)))                         \
	ATTRIBUTE(l4_checksum, checksum_name(ipring_l4_checksum(p)))

#define PLAIN_GETTER(name, value)                                             \
	static PyObject *get_##name(PyObject *self, void *Py_UNUSED(closure)) \
	{                                                                     \
		const struct ipring_packet *p = VIEW(self);                   \
                                                                              \
		return value;                                                 \
	}
PYTHON_ONLY(PLAIN_GETTER)

#define ENTRY(attribute, ...) { .name = #attribute, .get = get_##attribute },
/* clang-format off */
PyGetSetDef packet_attributes[] = {
	BASIC_FIELDS(ENTRY, NO_ATTRIBUTE)
	OWNER_FIELDS(ENTRY, NO_ATTRIBUTE)
	EXTRA_FIELDS(ENTRY, NO_ATTRIBUTE)
	PYTHON_ONLY(ENTRY)
	ENTRY(tunnel, 0)
	ENTRY(inner, 0)
	{ 0 },
};
/* clang-format on */

PyObject *packet_to_dict(PyObject *self, PyObject *args, PyObject *keywords)
{
	static char *names[] = { "verbose", "dns",   "checksums", "link_addresses",
				 "payload", "names", "tunnels",	  NULL };
	struct {
		int verbose, dns, checksums, link_addresses, payload, names, tunnels;
	} options = { .names = true }, *asked = &options;
	struct visitor *visitor = &(struct visitor){ .packet = (struct packet *)self };
	const struct ipring_packet *p = VIEW(self);
	struct ipring_packet inner;

	if (!PyArg_ParseTupleAndKeywords(args, keywords, "|ppppppp:to_dict", names, &asked->verbose,
					 &asked->dns, &asked->checksums, &asked->link_addresses,
					 &asked->payload, &asked->names, &asked->tunnels))
		return NULL;
	if (asked->tunnels)
		asked->tunnels = (int)(IPRING_TUNNELS | visitor->packet->flags);
	open_object(visitor, ITEM);
	for (;; p = &inner) {
		unsigned int has = p->has;

		BASIC_FIELDS(VISIT_FIELD, VISIT_FIELD)
		OWNER_FIELDS(VISIT_FIELD, VISIT_FIELD)
		EXTRA_FIELDS(VISIT_FIELD, VISIT_FIELD)
		if (!asked->tunnels || !ipring_inner(p, asked->tunnels, &inner, sizeof(inner)))
			break;
		visit_tunnel(visitor, KEY("tunnel"), &inner);
		open_object(visitor, KEY("inner"));
	}
	return finish(visitor);
}

static void visit_u64(struct visitor *visitor, struct key key, uint64_t value)
{
	add(visitor, key, PyLong_FromUnsignedLongLong(value));
}

/* Through the command's text, so that both round alike. */
static void visit_seconds(struct visitor *visitor, struct key key, uint64_t ns)
{
	double seconds = (double)ns / NS_PER_SEC;
	char *text = PyOS_double_to_string(seconds, 'f', 3, 0, NULL);

	add(visitor, key,
	    text ? PyFloat_FromDouble(PyOS_string_to_double(text, NULL, NULL)) : PyErr_NoMemory());
	PyMem_Free(text);
}

static void visit_flow_protocol(struct visitor *visitor, struct key key,
				const struct ipring_flow_key *flow)
{
	if (flow->parts & IPRING_KEY_OTHER)
		visit_name(visitor, key, "other");
	else if (flow->parts & IPRING_KEY_ETHERTYPE)
		close_string(visitor, put_ethertype(open_string(visitor, key), flow->ethertype));
	else
		visit_protocol(visitor, key, flow->proto);
}

static void visit_flow_tunnel(struct visitor *visitor, struct key key,
			      const struct ipring_flow_record *r)
{
	visit_tunnel(visitor, key,
		     &(struct ipring_packet){ .tunnel = { .id = r->tunnel.id,
							  .type = r->tunnel.type,
							  .has_id = r->tunnel.has_id } });
}

static void visit_kernel_drops(struct visitor *visitor, struct key key,
			       const struct ipring_drop_count *count)
{
	PyObject *counts = PyDict_New();

	for (; counts && count->reason; count++) {
		PyObject *packets = PyLong_FromUnsignedLongLong(count->packets);

		if (!packets || PyDict_SetItemString(counts, count->reason, packets))
			Py_CLEAR(counts);
		Py_XDECREF(packets);
	}
	add(visitor, key, counts);
}

/* The kinds of flow_fields.h. */
#define VISIT_NUMBER  visit_u64
#define VISIT_TIME    visit_time
#define VISIT_SECONDS visit_seconds
#define VISIT_TEXT    visit_untrusted
#define VISIT_MAC     visit_mac
#define VISIT_FLAGS   visit_tcp_flags
#define VISIT_PROTO   visit_flow_protocol
#define VISIT_DROPS   visit_kernel_drops
#define VISIT_TUNNEL  visit_flow_tunnel
#define VISIT_ADDRESS(visitor, name, bytes) \
	visit_address(visitor, name, (struct address){ bytes, r->key.parts & IPRING_KEY_IPV6 })

#define RECORD_GETTER(kind, name, applies, value)                                    \
	static PyObject *get_record_##name(PyObject *self, void *Py_UNUSED(closure)) \
	{                                                                            \
		const struct ipring_flow_record *r = &((struct record *)self)->view; \
		struct visitor visitor = { .attribute = true };                      \
                                                                                     \
		if (!(applies))                                                      \
			Py_RETURN_NONE;                                              \
		VISIT_##kind(&visitor, ITEM, value);                                 \
		return finish(&visitor);                                             \
	}
FLOW_FIELDS(RECORD_GETTER, r)

#define RECORD_ENTRY(kind, attribute, ...) { .name = #attribute, .get = get_record_##attribute },
PyGetSetDef record_attributes[] = { FLOW_FIELDS(RECORD_ENTRY, r){ 0 } };

#define RECORD_KEY(kind, name, applies, value) \
	if (applies)                           \
		VISIT_##kind(visitor, KEY(#name), value);

PyObject *record_to_dict(PyObject *self, PyObject *Py_UNUSED(none))
{
	const struct ipring_flow_record *r = &((struct record *)self)->view;
	struct visitor *visitor = &(struct visitor){ 0 };

	open_object(visitor, ITEM);
	FLOW_FIELDS(RECORD_KEY, r)
	return finish(visitor);
}

void fields_init(packet_maker *maker)
{
	copy_packet = maker;
	put_init();
}
