// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "top.h"

#include <pwd.h>
#include <stdio.h>

#include "container_id.h"

#define USERS_CACHED  1024
#define USER_NAME_LEN 32

struct text name_of(const struct ipring_flow_interface *interface)
{
	struct text out;

	*escape(out.text, interface->name, strlen(interface->name), ESCAPE_COLUMN) = '\0';
	return out;
}

static void set_text(struct text *cell, const char *text, size_t len_max)
{
	*escape(cell->text, text, strnlen(text, len_max), ESCAPE_QUOTED) = '\0';
}

/* The end of a long domain or path says the most. */
static void set_text_end(struct text *cell, const char *text)
{
	size_t len = strlen(text);

	set_text(cell, text + len - MIN(len, INTERFACE_NAME_SIZE), INTERFACE_NAME_SIZE);
}

/* As "33 (www-data)". Names are cached, since a lookup may have to ask a server. */
void name_user(const struct ipring_flow_record *record, struct text *cell)
{
	static struct user {
		bool is_known;
		uint32_t uid;
		char name[USER_NAME_LEN + 1];
	} users[USERS_CACHED];
	const uint32_t uid = record->owner ? record->owner->uid : IPRING_NO_UID;
	struct user *user = &users[uid % USERS_CACHED];
	char text[sizeof("4294967295 ()") + USER_NAME_LEN];

	if (uid == IPRING_NO_UID)
		return;
	if (!user->is_known || user->uid != uid) {
		const struct passwd *account = getpwuid(uid);

		*user = (struct user){ .is_known = true, .uid = uid };
		snprintf(user->name, sizeof(user->name), "%s", account ? account->pw_name : "");
	}
	snprintf(text, sizeof(text), *user->name ? "%u (%s)" : "%u", uid, user->name);
	set_text(cell, text, sizeof(text));
}

static void name_owner(const struct ipring_flow_record *record, struct text *cells)
{
	const struct ipring_owner *owner = record->owner;

	for (int cell = COMM_CELL; cell <= CONTAINER_CELL; cell++)
		stpcpy(cells[cell].text, "-");
	if (!owner)
		return;
	if (*owner->comm)
		set_text(&cells[COMM_CELL], owner->comm, INTERFACE_NAME_SIZE);
	else if (!owner->pid)
		stpcpy(cells[COMM_CELL].text, "(several)");
	if (*owner->cgroup)
		set_text_end(&cells[CGROUP_CELL], owner->cgroup);
	if (owner->pid)
		*put_u32(cells[PID_CELL].text, owner->pid) = '\0';
	if (owner->hostname)
		set_text(&cells[CONTAINER_CELL], owner->hostname, INTERFACE_NAME_SIZE);
	else if (owner->container)
		set_text(&cells[CONTAINER_CELL], owner->container,
			 short_container_len(owner->container));
}

void whole_names(const struct ipring_flow_record *record, struct text *cells)
{
	const struct ipring_flow_key *key = &record->key;

	cells[IFACE_CELL] = record->iface ? name_of(record->iface) : (struct text){ "-" };
	*put_local_end(cells[LOCAL_CELL].text, key) = '\0';
	*put_remote_end(cells[REMOTE_CELL].text, key) = '\0';
	*put_key_protocol(cells[PROTO_CELL].text, key) = '\0';
	*put_record_tunnel(cells[TUNNEL_CELL].text, record) = '\0';
	name_owner(record, cells);
	set_text_end(&cells[SERVER_CELL], record->server_name ?: record->dns_name ?: "-");
	if (key->parts & IPRING_KEY_OTHER) {
		stpcpy(cells[REMOTE_CELL].text, "other");
		stpcpy(cells[PROTO_CELL].text, "-");
	}
}

static bool has_word(const char *text, const char *word, size_t len)
{
	for (; *text; text++)
		if (!strncasecmp(text, word, len))
			return true;
	return false;
}

static bool is_within(const struct view *view, enum ipring_group group)
{
	return view->group == group || view->opened.group == group ||
	       view->opened_before.group == group;
}

bool names_match(void *ctx, const struct ipring_flow_record *record)
{
	const struct view *view = ctx;
	const char *search = view->search,
		   *container = record->owner ? record->owner->container : NULL;
	struct text cells[NAME_CELLS];

	whole_names(record, cells);
	/* Elsewhere these are not on the screen, so a match would puzzle. */
	if (is_within(view, IPRING_GROUP_USER))
		name_user(record, &cells[UID_CELL]);
	else
		*cells[UID_CELL].text = '\0';
	if (!is_within(view, IPRING_GROUP_CGROUP))
		*cells[CGROUP_CELL].text = '\0';
	while (*(search += strspn(search, " "))) {
		size_t len = strcspn(search, " ");
		/* Its cell may show the hostname, or only the start of the id. */
		bool found = container && !strncasecmp(container, search, len);

		for (int cell = 0; cell < NAME_CELLS && !found; cell++)
			found = has_word(cells[cell].text, search, len);
		if (!found)
			return false;
		search += len;
	}
	return true;
}
