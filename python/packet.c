// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* ipring.Packet: libipring's decoded view and its bytes. A field becomes an object when read. */
#include "module.h"

#include <arpa/inet.h>

struct packet {
	PyVarObject head;
	PyObject *iface;
	struct ipring_packet view;
	uint8_t bytes[];
};

#define VIEW(self) (&((struct packet *)(self))->view)

PyObject *packet_new(const struct ipring_packet *view, PyObject *iface)
{
	/* A snap length may end inside the headers that the addresses point into. */
	size_t len = Py_MAX(view->frame_captured, view->link_len + (view->has ? 20U : 0));
	struct packet *self = PyObject_NewVar(struct packet, &packet_type, len);

	if (!self)
		return NULL;
	Py_INCREF(iface);
	self->iface = iface;
	self->view = *view;
	self->view.iface = NULL;
	self->view.frame = memcpy(self->bytes, view->frame, len);
	self->view.ip = self->bytes + view->link_len;
	if (view->has) {
		self->view.src = self->view.ip + (view->src - view->ip);
		self->view.dst = self->view.ip + (view->dst - view->ip);
	}
	return (PyObject *)self;
}

static void packet_free(PyObject *self)
{
	Py_DECREF(((struct packet *)self)->iface);
	PyObject_Free(self);
}

static PyObject *text_or_none(const char *text)
{
	return Py_BuildValue("z", text);
}

static PyObject *address(const struct ipring_packet *packet, const uint8_t *bytes)
{
	char text[INET6_ADDRSTRLEN];

	return PyUnicode_FromString(inet_ntop(packet->family, bytes, text, sizeof(text)));
}

static PyObject *protocol(const struct ipring_packet *packet)
{
	const char *name = ipring_proto_name(packet->proto);

	return name ? PyUnicode_FromString(name) : PyUnicode_FromFormat("%u", packet->proto);
}

static PyObject *bytes_of(const uint8_t *bytes, size_t len)
{
	return PyBytes_FromStringAndSize((const char *)bytes, (Py_ssize_t)len);
}

static PyObject *payload(const struct ipring_packet *packet)
{
	size_t len;
	const uint8_t *bytes = ipring_payload(packet, &len);

	return bytes_of(bytes, len);
}

static PyObject *vlans(const struct ipring_packet *packet)
{
	static const char *const formats[] = { "()", "(H)", "(HH)" };

	return Py_BuildValue(formats[packet->vlan_count], packet->vlan[0], packet->vlan[1]);
}

/* Takes over the item, which may be NULL after a failure. */
static bool append(PyObject *list, PyObject *item)
{
	bool done = item && !PyList_Append(list, item);

	Py_XDECREF(item);
	return done;
}

static PyObject *dns_record(const struct ipring_dns *dns, const struct ipring_dns_record *record)
{
	static char text[IPRING_DNS_TEXT_MAX];
	const char *type = ipring_dns_type_name(record->type);

	ipring_dns_data_text(dns, record, text, sizeof(text));
	return Py_BuildValue(
		record->data ? "{sssNsHsIss}" : "{sssNsH}", "name", record->name, "type",
		type ? PyUnicode_FromString(type) : PyUnicode_FromFormat("%u", record->type),
		"class", record->dns_class, "ttl", record->ttl, "data", text);
}

static PyObject *dns_message(struct ipring_dns *dns)
{
	PyObject *sections[] = { PyList_New(0), PyList_New(0), PyList_New(0), PyList_New(0) };
	bool good = sections[0] && sections[1] && sections[2] && sections[3];
	struct ipring_dns_record record;

	while (good && ipring_next_dns_record(dns, &record))
		good = append(sections[record.section], dns_record(dns, &record));
	if (!good)
		Py_CLEAR(sections[0]);
	return Py_BuildValue("{sHsNsBsHszsNsNsNsN}", "id", dns->id, "response",
			     PyBool_FromLong(dns->response), "opcode", dns->opcode, "rcode",
			     dns->rcode, "malformed", dns->malformed, "questions", sections[0],
			     "answers", sections[1], "authorities", sections[2], "additionals",
			     sections[3]);
}

static PyObject *dns_messages(const struct ipring_packet *packet)
{
	PyObject *list = PyList_New(0);

	for (struct ipring_dns dns = { 0 }; list && ipring_next_dns(packet, &dns);)
		if (!append(list, dns_message(&dns)))
			Py_CLEAR(list);
	return list;
}

static const char *const directions[] = { [IPRING_IN] = "in", [IPRING_OUT] = "out" };

#define NUMBER PyLong_FromUnsignedLongLong

/* Each field's name, the enum ipring_fields without which it is None, and its value from p. */
#define FIELDS(FIELD)                                                                     \
	FIELD(time, 0, PyFloat_FromDouble((double)p->time_ns / 1e9))                      \
	FIELD(time_ns, 0, NUMBER(p->time_ns))                                             \
	FIELD(iface, 0, Py_BuildValue("O", ((struct packet *)self)->iface))               \
	FIELD(direction, 0, text_or_none(directions[p->direction]))                       \
	FIELD(len, 0, NUMBER(p->len))                                                     \
	FIELD(vlan, 0, vlans(p))                                                          \
	FIELD(segments, 0, NUMBER(p->segments))                                           \
	FIELD(fragments, 0, NUMBER(p->fragments))                                         \
	FIELD(malformed, 0, text_or_none(p->malformed))                                   \
	FIELD(link_header, 0, bytes_of(p->frame, Py_MIN(p->link_len, p->frame_captured))) \
	FIELD(frame, 0, bytes_of(p->ip, p->captured))                                     \
	FIELD(payload, 0, payload(p))                                                     \
	FIELD(dns, 0, dns_messages(p))                                                    \
	FIELD(ip_checksum, 0, text_or_none(ipring_checksum_name(ipring_ip_checksum(p))))  \
	FIELD(l4_checksum, 0, text_or_none(ipring_checksum_name(ipring_l4_checksum(p))))  \
	FIELD(src, IPRING_HAS_IP, address(p, p->src))                                     \
	FIELD(dst, IPRING_HAS_IP, address(p, p->dst))                                     \
	FIELD(proto, IPRING_HAS_IP, protocol(p))                                          \
	FIELD(ttl, IPRING_HAS_IP, NUMBER(p->ttl))                                         \
	FIELD(id, IPRING_HAS_IP, NUMBER(p->id))                                           \
	FIELD(dscp, IPRING_HAS_IP, NUMBER(p->dscp))                                       \
	FIELD(ecn, IPRING_HAS_IP, NUMBER(p->ecn))                                         \
	FIELD(dont_fragment, IPRING_HAS_IP, PyBool_FromLong(p->dont_fragment))            \
	FIELD(more_fragments, IPRING_HAS_IP, PyBool_FromLong(p->more_fragments))          \
	FIELD(fragment_offset, IPRING_HAS_IP, NUMBER(p->fragment_offset))                 \
	FIELD(sport, IPRING_HAS_PORTS, NUMBER(p->sport))                                  \
	FIELD(dport, IPRING_HAS_PORTS, NUMBER(p->dport))                                  \
	FIELD(tcp_flags, IPRING_HAS_TCP, NUMBER(p->tcp.flags))                            \
	FIELD(seq, IPRING_HAS_TCP, NUMBER(p->tcp.seq))                                    \
	FIELD(ack, IPRING_HAS_TCP, NUMBER(p->tcp.ack))                                    \
	FIELD(window, IPRING_HAS_TCP, NUMBER(p->tcp.window))                              \
	FIELD(icmp_type, IPRING_HAS_ICMP, NUMBER(p->icmp.type))                           \
	FIELD(icmp_code, IPRING_HAS_ICMP, NUMBER(p->icmp.code))                           \
	FIELD(icmp_name, IPRING_HAS_ICMP, text_or_none(ipring_icmp_name(p)))

#define GETTER(name, needs, value)                                            \
	static PyObject *get_##name(PyObject *self, void *Py_UNUSED(closure)) \
	{                                                                     \
		const struct ipring_packet *p = VIEW(self);                   \
                                                                              \
		return (needs) & ~p->has ? Py_BuildValue("") : (value);       \
	}
FIELDS(GETTER)

#define ENTRY(field, needs, value) { .name = #field, .get = get_##field },
static PyGetSetDef fields[] = { FIELDS(ENTRY){ 0 } };

static PyObject *packet_repr(PyObject *self)
{
	PyObject *format =
		PyUnicode_FromString("<Packet {0.iface!r} {0.direction} {0.proto} {0.src}:"
				     "{0.sport} > {0.dst}:{0.dport} len={0.len}>");
	PyObject *text = format ? PyObject_CallMethod(format, "format", "O", self) : NULL;

	Py_XDECREF(format);
	return text;
}

PyTypeObject packet_type = {
	.ob_base = { PyObject_HEAD_INIT(NULL) 0 },
	.tp_name = "ipring.Packet",
	.tp_doc = "A decoded packet. A field that does not apply is None.",
	.tp_basicsize = sizeof(struct packet),
	.tp_itemsize = 1,
	.tp_flags = Py_TPFLAGS_DEFAULT,
	.tp_dealloc = packet_free,
	.tp_repr = packet_repr,
	.tp_getset = fields,
};
