// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "privileges.h"

#include <cap-ng.h>
#include <pwd.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "messages.h"

static bool read_id(const char *text, unsigned int *id)
{
	unsigned long value;
	char *end;

	if (!text || !*text)
		return false;
	value = strtoul(text, &end, 10);
	*id = value;
	return !*end && value < UINT32_MAX;
}

int choose_user(const char *name, struct user *user)
{
	const struct passwd *account;

	if (!name) {
		user->change = !geteuid() && read_id(getenv("SUDO_UID"), &user->uid) &&
			       read_id(getenv("SUDO_GID"), &user->gid) && user->uid;
		return 0;
	}
	account = getpwnam(name);
	if (!account && read_id(name, &user->uid))
		account = getpwuid(user->uid);
	if (!account)
		return usage_error("-Z: no such user '%s'", name);
	*user = (struct user){ .change = account->pw_uid != geteuid(),
			       .uid = account->pw_uid,
			       .gid = account->pw_gid };
	/* Capabilities set on the program's file must not be a way into other accounts. */
	if (user->change && getuid())
		return failure(-EPERM, "-Z: only root can become '%s'", name);
	return 0;
}

/* Emptying the bounding set takes CAP_SETPCAP. Without that, no-new-privileges is bar enough. */
static int forbid_regaining(void)
{
	if (capng_have_capability(CAPNG_EFFECTIVE, CAP_SETPCAP))
		for (unsigned long capability = 0; prctl(PR_CAPBSET_READ, capability) >= 0;
		     capability++)
			if (prctl(PR_CAPBSET_DROP, capability))
				return -errno;
	return prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) ? -errno : 0;
}

int drop_privileges(const struct user *user, uint64_t capabilities)
{
	uint64_t kept = 0;
	int err;

	if (capng_get_caps_process() || forbid_regaining())
		return errno_failure("cannot give up privileges: %m");
	for (unsigned int capability = 0; capability < 64; capability++)
		if (capabilities >> capability & 1 &&
		    capng_have_capability(CAPNG_PERMITTED, capability))
			kept |= 1ULL << capability;
	capng_clear(CAPNG_SELECT_ALL);
	for (unsigned int capability = 0; capability < 64; capability++)
		if (kept >> capability & 1)
			capng_update(CAPNG_ADD, CAPNG_EFFECTIVE | CAPNG_PERMITTED, capability);
	if (user->change)
		err = capng_change_id((int)user->uid, (int)user->gid,
				      getpwuid(user->uid) ? CAPNG_INIT_SUPP_GRP :
							    CAPNG_DROP_SUPP_GRP);
	else
		err = capng_apply(CAPNG_SELECT_CAPS | CAPNG_SELECT_AMBIENT);
	return err ? errno_failure("cannot give up privileges: %m") : 0;
}
