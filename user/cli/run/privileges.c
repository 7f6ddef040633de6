// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "run.h"

#include <cap-ng.h>
#include <fcntl.h>
#include <grp.h>
#include <limits.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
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

/* Before 2.33, glibc's faccessat() answers AT_EACCESS without regard to setfsuid(). */
bool may_access(int directory, const char *path, int mode)
{
	return !syscall(SYS_faccessat2, directory, path, mode, AT_EACCESS);
}

static bool holds_without_capabilities(bool (*test)(const void *ctx), const void *ctx)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct before[2], none[2];
	bool holds;

	if (syscall(SYS_capget, &header, before))
		return false;
	memcpy(none, before, sizeof(none));
	none[0].effective = none[1].effective = 0;
	holds = !syscall(SYS_capset, &header, none) && test(ctx);
	return !syscall(SYS_capset, &header, before) && holds;
}

/* setfsuid() tells of a failure only by the old id, which the next call returns. */
static bool take_file_rights_of(const struct user *user)
{
	const struct passwd *account = getpwuid(user->uid);

	if (account ? initgroups(account->pw_name, user->gid) : setgroups(0, NULL))
		return false;
	setfsgid(user->gid);
	setfsuid(user->uid);
	return (gid_t)setfsgid(-1) == user->gid && (uid_t)setfsuid(-1) == user->uid;
}

bool holds_as_user(const struct user *user, bool (*test)(const void *ctx), const void *ctx)
{
	static gid_t groups[NGROUPS_MAX];
	int count;
	bool holds;

	if (!user->change)
		return holds_without_capabilities(test, ctx);
	count = getgroups(NGROUPS_MAX, groups);
	holds = take_file_rights_of(user) && holds_without_capabilities(test, ctx);
	setfsuid(geteuid());
	setfsgid(getegid());
	return !setgroups(count, groups) && holds;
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
