// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* A packet that outlives its handler: one allocation holds it and all that it points to. */
#include "packet_copy.h"

#include <errno.h>
#include <stdlib.h>

#include "owner_copy.h"

struct kept_packet {
	struct ipring_packet packet;
	struct ipring_interface iface;
	struct ipring_annotation annotation, iface_annotation;
	char rest[]; /* the owners come first, since they need its alignment */
};

static size_t owner_size(const struct ipring_owner *owner)
{
	return owner ? roundup(owner_copy_size(owner), _Alignof(struct ipring_owner)) : 0;
}

static size_t annotation_size(const struct ipring_annotation *annotation)
{
	return annotation ? annotation->len : 0;
}

/* These two take what they need from *room. */
static const struct ipring_owner *keep_owner(char **room, const struct ipring_owner *owner)
{
	const struct ipring_owner *copy = owner ? owner_copy(*room, owner) : NULL;

	*room += owner_size(owner);
	return copy;
}

static const struct ipring_annotation *keep_annotation(char **room, struct ipring_annotation *copy,
						       const struct ipring_annotation *annotation)
{
	if (!annotation)
		return NULL;
	*copy = *annotation;
	if (annotation->len)
		copy->bytes = memcpy(*room, annotation->bytes, annotation->len);
	*room += annotation->len;
	return copy;
}

int ipring_packet_copy(const struct ipring_packet *packet, struct ipring_packet **copy)
{
	const struct ipring_interface *iface = packet->iface;
	size_t name_size = strlen(iface->name) + 1;
	size_t others_size = owner_size(packet->owner) + owner_size(packet->peer) +
			     annotation_size(packet->annotation) +
			     annotation_size(iface->annotation) + name_size;
	struct kept_packet *kept = malloc(sizeof(*kept) + others_size + packet_bytes_size(packet));
	char *room;

	*copy = NULL;
	if (!kept)
		return -ENOMEM;
	room = kept->rest;
	packet_copy(&kept->packet, (uint8_t *)room + others_size, packet);
	kept->packet.owner = keep_owner(&room, packet->owner);
	kept->packet.peer = keep_owner(&room, packet->peer);
	kept->packet.annotation = keep_annotation(&room, &kept->annotation, packet->annotation);
	kept->packet.iface = &kept->iface;
	kept->iface = *iface;
	kept->iface.annotation = keep_annotation(&room, &kept->iface_annotation, iface->annotation);
	kept->iface.name = memcpy(room, iface->name, name_size);
	*copy = &kept->packet;
	return 0;
}

void ipring_packet_free(struct ipring_packet *copy)
{
	free(copy);
}
