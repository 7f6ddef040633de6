// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * copies FILE SNAPLEN: prints all that each packet points to, and then the same of its copy, once
 * the capture is closed and freed memory is overwritten.
 */
#include <assert.h>
#include <ipring.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

static struct ipring_packet *copies[4096];
static size_t count;

static void show_bytes(const char *name, const void *bytes, size_t len)
{
	if (!bytes || !len)
		return;
	printf(" %s=", name);
	for (size_t i = 0; i < len; i++)
		printf("%02x", ((const uint8_t *)bytes)[i]);
}

static void show_text(const char *name, const char *text)
{
	show_bytes(name, text, text ? strlen(text) : 0);
}

static void show(const struct ipring_packet *p)
{
	size_t address_len = p->family == AF_INET6 ? 16 : 4;

	show_text("iface", p->iface->name);
	show_bytes("frame", p->frame, p->frame_captured);
	show_bytes("ip", p->ip, p->captured);
	show_bytes("src", p->src, p->has ? address_len : 0);
	show_bytes("dst", p->dst, p->has ? address_len : 0);
	show_bytes("wrapper", p->wrapper, p->wrapper_len);
	show_text("malformed", p->malformed);
	show_text("server_name", p->server_name);
	if (p->has & IPRING_HAS_ARP) {
		show_bytes("sender", p->arp.sender_mac, 6);
		show_bytes("target", p->arp.target_mac, 6);
	}
	if (p->owner) {
		show_text("comm", p->owner->comm);
		show_text("cgroup", p->owner->cgroup);
		show_text("container", p->owner->container);
	}
	if (p->annotation)
		show_bytes("options", p->annotation->bytes, p->annotation->len);
	if (p->iface->annotation)
		show_bytes("iface_options", p->iface->annotation->bytes, p->iface->annotation->len);
	printf("\n");
}

static void keep(void *ctx, const struct ipring_packet *packet)
{
	show(packet);
	assert(count < sizeof(copies) / sizeof(copies[0]));
	assert(!ipring_packet_copy(packet, &copies[count]));
	count++;
}

int main(int argc, char **argv)
{
	struct ipring_options options = { .size = sizeof(options),
					  .file = argv[1],
					  .snaplen = strtoul(argv[2], NULL, 0),
					  .on_packet = keep,
					  .families = IPRING_FAMILY_ALL,
					  .flags = IPRING_NAMES | IPRING_ANNOTATIONS };
	struct ipring *capture;

	mallopt(M_PERTURB, 0x5a);
	assert(!ipring_open(&options, &capture, NULL) && !ipring_run(capture));
	ipring_close(capture);
	for (size_t i = 0; i < count; i++) {
		show(copies[i]);
		ipring_packet_free(copies[i]);
	}
	return 0;
}
