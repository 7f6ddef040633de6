// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "quic_initial.h"

#include <dlfcn.h>
#include <nettle/gcm.h>
#include <nettle/hmac.h>
#include <nettle/nettle-meta.h>
#include <pthread.h>
#include <string.h>

#include "bytes.h"

#define NETTLE	       "libnettle.so.8"
#define VERSION_END    5
#define NUMBER_MAX_LEN 4
#define SECRET_LEN     SHA256_DIGEST_SIZE

/* Only the static program links these. Others load them, so as to cost nothing without names. */
#pragma weak nettle_aes128
#pragma weak nettle_gcm_aes128
#pragma weak nettle_hmac_sha256
#define FIND(library, name) (&(name) ?: (library) ? dlsym(library, #name) : NULL)

static const struct nettle_cipher *aes;
static const struct nettle_aead *gcm;
static const struct nettle_mac *hmac;

/* HMAC pads a key with zeros, so a salt can have the length of every other key. */
static const struct {
	const char *key, *iv, *header_key;
	uint8_t salt[SECRET_LEN];
} families[] = {
	/* clang-format off */
	[QUIC_1] = { "quic key", "quic iv", "quic hp",
		"\x38\x76\x2c\xf7\xf5\x59\x34\xb3\x4d\x17\x9a\xe6\xa4\xc8\x0c\xad\xcc\xbb\x7f\x0a" },
	[QUIC_2] = { "quicv2 key", "quicv2 iv", "quicv2 hp",
		"\x0d\xed\xe3\xde\xf7\x00\xa6\xdb\x81\x93\x81\xbe\x6e\x26\x9d\xcb\xf9\xbd\x2e\xd9" },
	[QUIC_DRAFT_23] = { "quic key", "quic iv", "quic hp",
		"\xc3\xee\xf7\x12\xc7\x2e\xbb\x5a\x11\xa7\xd2\x43\x2b\xb4\x63\x65\xbe\xf9\xf5\x02" },
	[QUIC_DRAFT_29] = { "quic key", "quic iv", "quic hp",
		"\xaf\xbf\xec\x28\x99\x93\xd2\x4c\x9e\x97\x86\xf1\x9c\x61\x11\xe0\x43\x90\xa8\x99" },
	/* clang-format on */
};

struct keys {
	uint8_t key[AES128_KEY_SIZE], iv[GCM_IV_SIZE], header_key[AES128_KEY_SIZE];
};

static void load_nettle(void)
{
	void *library = &nettle_gcm_aes128 ? NULL : dlopen(NETTLE, RTLD_NOW);

	aes = FIND(library, nettle_aes128);
	hmac = FIND(library, nettle_hmac_sha256);
	if (aes && hmac)
		gcm = FIND(library, nettle_gcm_aes128);
}

const char *quic_load_crypto(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, load_nettle);
	return gcm ? NULL : "QUIC gets no server names, since " NETTLE " cannot be loaded";
}

const uint8_t *quic_take_bytes(struct quic_cursor *cursor, uint64_t len)
{
	if (len > (size_t)(cursor->end - cursor->at))
		return NULL;
	cursor->at += len;
	return cursor->at - len;
}

/* The first two bits say whether it has 1, 2, 4 or 8 bytes. */
bool quic_take_number(struct quic_cursor *cursor, uint64_t *number)
{
	const uint8_t *byte = quic_take_bytes(cursor, 1);

	if (!byte || !quic_take_bytes(cursor, (1U << (*byte >> 6)) - 1))
		return false;
	for (*number = *byte++ & 0x3f; byte < cursor->at; byte++)
		*number = *number << 8 | *byte;
	return true;
}

static bool take_id(struct quic_cursor *cursor, struct quic_id *id)
{
	const uint8_t *len = quic_take_bytes(cursor, 1);

	if (!len || *len > QUIC_ID_MAX || !quic_take_bytes(cursor, *len))
		return false;
	*id = (struct quic_id){ .len = *len };
	memcpy(id->bytes, len + 1, *len);
	return true;
}

bool quic_parse_initial(const uint8_t *bytes, size_t len, struct quic_initial *packet)
{
	struct quic_cursor cursor = { bytes, bytes + len };
	uint64_t token_len, protected_len;

	if (!quic_take_bytes(&cursor, VERSION_END))
		return false;
	packet->family = quic_initial_family(bytes[0], load_be32(bytes + 1));
	if (!packet->family || !take_id(&cursor, &packet->destination) ||
	    !take_id(&cursor, &packet->source) || !quic_take_number(&cursor, &token_len) ||
	    !quic_take_bytes(&cursor, token_len) || !quic_take_number(&cursor, &protected_len))
		return false;
	packet->bytes = bytes;
	packet->number_at = cursor.at - bytes;
	packet->len = packet->number_at + protected_len;
	return protected_len >= NUMBER_MAX_LEN + GCM_DIGEST_SIZE &&
	       quic_take_bytes(&cursor, protected_len);
}

/* TLS 1.3's HKDF-Expand-Label, for at most one block. mac has the secret as its key. */
static void expand(struct hmac_sha256_ctx *mac, const char *label, uint8_t *out, uint8_t len)
{
	const uint8_t head[] = { 0, len, 6 + strlen(label), 't', 'l', 's', '1', '3', ' ' };
	const uint8_t no_context_first_block[] = { 0, 1 };

	hmac->update(mac, sizeof(head), head);
	hmac->update(mac, strlen(label), (const uint8_t *)label);
	hmac->update(mac, sizeof(no_context_first_block), no_context_first_block);
	hmac->digest(mac, len, out);
}

static void derive_keys(enum quic_family family, const struct quic_id *id, struct keys *keys)
{
	struct hmac_sha256_ctx mac;
	uint8_t secret[SECRET_LEN];

	hmac->set_key(&mac, families[family].salt);
	hmac->update(&mac, id->len, id->bytes);
	hmac->digest(&mac, sizeof(secret), secret);
	hmac->set_key(&mac, secret);
	expand(&mac, "client in", secret, sizeof(secret));
	hmac->set_key(&mac, secret);
	expand(&mac, families[family].key, keys->key, sizeof(keys->key));
	expand(&mac, families[family].iv, keys->iv, sizeof(keys->iv));
	expand(&mac, families[family].header_key, keys->header_key, sizeof(keys->header_key));
}

/* Copies the header without its mask, mixes its packet number into the iv, and gives its length. */
static size_t unmask_header(const struct quic_initial *packet, struct keys *keys, uint8_t *header)
{
	uint8_t mask[AES_BLOCK_SIZE], *number = header + packet->number_at;
	struct aes128_ctx cipher;
	size_t number_len;

	aes->set_encrypt_key(&cipher, keys->header_key);
	aes->encrypt(&cipher, sizeof(mask), mask,
		     packet->bytes + packet->number_at + NUMBER_MAX_LEN);
	memcpy(header, packet->bytes, packet->number_at + NUMBER_MAX_LEN);
	header[0] ^= mask[0] & 0x0f;
	number_len = (header[0] & 3) + 1;
	for (size_t i = 0; i < number_len; i++) {
		number[i] ^= mask[1 + i];
		keys->iv[sizeof(keys->iv) - number_len + i] ^= number[i];
	}
	return packet->number_at + number_len;
}

bool quic_open_initial(const struct quic_initial *packet, const struct quic_id *id, uint8_t *room,
		       struct quic_cursor *frames)
{
	const size_t tag_at = packet->len - GCM_DIGEST_SIZE;
	struct gcm_aes128_ctx cipher;
	uint8_t tag[GCM_DIGEST_SIZE];
	size_t header_len;
	struct keys keys;

	if (!gcm)
		return false;
	derive_keys(packet->family, id, &keys);
	header_len = unmask_header(packet, &keys, room);
	gcm->set_decrypt_key(&cipher, keys.key);
	gcm->set_nonce(&cipher, keys.iv);
	gcm->update(&cipher, header_len, room);
	gcm->decrypt(&cipher, tag_at - header_len, room + header_len, packet->bytes + header_len);
	gcm->digest(&cipher, sizeof(tag), tag);
	*frames = (struct quic_cursor){ room + header_len, room + tag_at };
	return !memcmp(tag, packet->bytes + tag_at, sizeof(tag));
}
