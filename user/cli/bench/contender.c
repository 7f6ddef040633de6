// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "bench.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <regex.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "args/args.h"
#include "escape.h"
#include "run/messages.h"

#define START_TIMEOUT_NS (30 * NS_PER_SEC)
#define STOP_TIMEOUT_NS	 (10 * NS_PER_SEC)
/* A command that does not say when it is listening is taken to be, once it has rested this long. */
#define RESTING_NS (500 * NS_PER_MS)
#define POLL_NS	   (2 * NS_PER_MS)
#define LOG_TAIL   4096

/* In a command, the variables are those of export_settings(). */
#define IPRING_ARGUMENTS "\"$IFACE\" -B $BUFFER_KIB $FAMILY_OPTION"
#define ATTACH		 "\"$IPRING\" attach " IPRING_ARGUMENTS " --latency $LATENCY_MS"
#define TCPDUMP		 "tcpdump -n -p -Z root -i \"$IFACE\" -B $BUFFER_KIB"
/* Not to a disk, which a fast stream would fill in seconds. */
#define WRITE " -s ${SNAPLEN:-0} -w /dev/null"

static const struct contender known[] = {
	{ .name = "ipring",
	  .work = WORK_HANDLER,
	  .is_ipring = true,
	  .is_default = true,
	  .read = read_with_ipring },
	{ .name = "ipring-lowprec",
	  .title = "ipring with -j host_lowprec",
	  .work = WORK_HANDLER,
	  .is_ipring = true,
	  .is_default = true,
	  .read = read_with_ipring,
	  .settings.low_precision = true },
	{ .name = "tpacket-v3",
	  .title = "TPACKET_V3",
	  .work = WORK_HANDLER,
	  .is_best_rival = true,
	  .is_default = true,
	  .read = read_with_tpacket },
	{ .name = "raw-socket",
	  .title = "a raw socket",
	  .work = WORK_HANDLER,
	  .is_default = true,
	  .read = read_with_recvfrom },
	{ .name = "ipring-text",
	  .title = "ipring",
	  .work = WORK_TEXT,
	  .is_ipring = true,
	  .is_default = true,
	  .command = ATTACH " -s ${SNAPLEN:-headers}" },
	{ .name = "ipring-process",
	  .title = "ipring with --process",
	  .work = WORK_TEXT,
	  .is_ipring = true,
	  .is_default = true,
	  .finds_owners = true,
	  .command = ATTACH " -s ${SNAPLEN:-headers} --process" },
	{ .name = "tcpdump",
	  .work = WORK_TEXT,
	  .is_default = true,
	  .program = "tcpdump",
	  .command = TCPDUMP " -s ${SNAPLEN:-96} $FAMILY_FILTER" },
	{ .name = "ipring-write",
	  .title = "ipring",
	  .work = WORK_WRITE,
	  .is_ipring = true,
	  .is_default = true,
	  .command = ATTACH WRITE },
	{ .name = "tcpdump-write",
	  .title = "tcpdump",
	  .work = WORK_WRITE,
	  .is_default = true,
	  .program = "tcpdump",
	  .command = TCPDUMP WRITE " $FAMILY_FILTER" },
	{ .name = "ipring-flows",
	  .title = "ipring flows",
	  .work = WORK_FLOWS,
	  .is_ipring = true,
	  .is_default = true,
	  .command = "\"$IPRING\" flows " IPRING_ARGUMENTS },
	{ .name = "tpacket-v3-any",
	  .title = "TPACKET_V3 on all interfaces",
	  .work = WORK_HANDLER,
	  .watches_any = true,
	  .read = read_with_tpacket },
};

static struct reader_settings settings_from(const struct bench_options *options,
					    const struct contender *contender)
{
	const struct ipring_options *library = &options->source.library;
	struct reader_settings settings = {
		.interface = contender->watches_any ? "any" : PAIR_INTERFACE,
		.low_precision = contender->settings.low_precision,
		.family = options->family,
		.buffer_size = IPRING_BUFFER_MIN,
		.latency_ms = library->latency_ms ?: IPRING_LATENCY_DEFAULT,
		.snaplen = library->snaplen == IPRING_SNAPLEN_HEADERS ? 0 : library->snaplen,
	};

	if (library->flags & IPRING_IMMEDIATE)
		settings.latency_ms = 0;
	while (settings.buffer_size < (library->buffer_size ?: IPRING_BUFFER_DEFAULT))
		settings.buffer_size *= 2;
	return settings;
}

static int find_known(const char *name, unsigned int *index)
{
	char names[ARRAY_SIZE(known) * sizeof(known->name)], *end = names;

	for (size_t i = 0; i < ARRAY_SIZE(known); i++)
		end = stpcpy(i ? stpcpy(end, "|") : end, known[i].name);
	return parse_choice((struct argument){ "contenders", name }, names, index);
}

static bool is_installed(const char *program)
{
	char command[64];

	snprintf(command, sizeof(command), "command -v %s >/dev/null", program);
	return !system(command);
}

/* NULL if it can run here. */
static const char *obstacle_to(const struct contender *contender)
{
	if (contender->program && !is_installed(contender->program))
		return "it is not installed";
	if (contender->finds_owners && bench_cgroup_create())
		return "no cgroup can be made for it, which takes root and a writable cgroup2";
	return NULL;
}

static void choose_defaults(const struct bench_options *options, struct contender *contenders,
			    unsigned int *count)
{
	for (const struct contender *each = known; each < known + ARRAY_SIZE(known); each++) {
		const char *obstacle;

		if (!each->is_default ||
		    (each->finds_owners && !presets[options->preset].is_stream))
			continue;
		obstacle = obstacle_to(each);
		if (obstacle)
			say("skipping %s: %s", each->name, obstacle);
		else
			contenders[(*count)++] = *each;
	}
}

int contenders_choose(const struct bench_options *options, struct contender *contenders,
		      unsigned int *count)
{
	const char *named = options->contenders;
	char *names;

	if (!named && options->peer_count)
		named = "ipring";
	if (!named && options->loss)
		named = "ipring,tpacket-v3";
	*count = 0;
	if (!named)
		choose_defaults(options, contenders, count);
	for (names = named ? strdupa(named) : NULL; names;) {
		const char *obstacle;
		unsigned int index;
		int err = find_known(strsep(&names, ","), &index);

		if (err)
			return err;
		if (*count == CONTENDERS_MAX - PEERS_MAX)
			return usage_error("--contenders: too many");
		obstacle = obstacle_to(&known[index]);
		if (obstacle)
			return failure(-ENOENT, "cannot run %s: %s", known[index].name, obstacle);
		contenders[(*count)++] = known[index];
	}
	for (unsigned int i = 0; i < options->peer_count; i++) {
		struct contender *peer = &contenders[(*count)++];
		const char *equals = strchr(options->peers[i], '=');

		*peer = (struct contender){ .command = equals + 1 };
		snprintf(peer->name, sizeof(peer->name), "%.*s", (int)(equals - options->peers[i]),
			 options->peers[i]);
	}
	for (struct contender *each = contenders; each < contenders + *count; each++) {
		each->title = each->title ?: each->name;
		each->settings = settings_from(options, each);
	}
	return 0;
}

static void export_number(const char *name, uint64_t number, const char *if_zero)
{
	char text[24];

	snprintf(text, sizeof(text), "%" PRIu64, number);
	setenv(name, number ? text : if_zero, 1);
}

static void export_settings(const struct reader_settings *settings)
{
	export_number("BUFFER_KIB", settings->buffer_size >> 10, "0");
	export_number("LATENCY_MS", settings->latency_ms, "0");
	export_number("SNAPLEN", settings->snaplen, "");
	setenv("FAMILY_OPTION", family_words(settings->family)->option, 1);
	setenv("FAMILY_FILTER", family_words(settings->family)->filter, 1);
}

/* The shell execs the command, so that the process we time and signal is the command's own. */
static int run_command(const struct contender *contender)
{
	int null = open("/dev/null", O_RDWR), silence[2];
	char self[PATH_MAX] = "", *line;

	/* Input that never ends: some programs spin on the end of it. */
	if (pipe(silence) || readlink("/proc/self/exe", self, sizeof(self) - 1) < 0 ||
	    asprintf(&line, "exec %s", contender->command) < 0)
		return errno_failure("cannot start %s: %m", contender->name);
	setenv("IPRING", self, 1);
	setenv("IFACE", contender->settings.interface, 1);
	/* A peer is promised only those two, and may have its own use for the other names. */
	if (contender->work != WORK_UNKNOWN)
		export_settings(&contender->settings);
	dup2(silence[0], STDIN_FILENO);
	dup2(null, STDOUT_FILENO);
	dup2(contender->log_fd, STDERR_FILENO);
	execl("/bin/sh", "sh", "-c", line, NULL);
	return errno_failure("cannot run /bin/sh: %m");
}

static int run_child(const struct contender *contender, const struct pair *pair, pid_t parent)
{
	/*
	 * The kernel forgets this signal if the command changes its user, so none is to: tcpdump
	 * is told to stay root, and ipring is not told of sudo.
	 */
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) || getppid() != parent || setpgid(0, 0) ||
	    unsetenv("SUDO_UID") || pair_enter(pair, NEAR))
		return -ECHILD;
	if (contender->finds_owners && (bench_cgroup_enter() || unshare(CLONE_NEWCGROUP)))
		return errno_failure("cannot give %s a cgroup namespace: %m", contender->name);
	signal(SIGINT, SIG_DFL);
	pin_to_cpu(cpu_count() - 1);
	return contender->read ? contender->read(&contender->settings, contender->counters) :
				 run_command(contender);
}

static const char *read_log(const struct contender *contender, char log[LOG_TAIL])
{
	off_t size = lseek(contender->log_fd, 0, SEEK_CUR);
	ssize_t len = pread(contender->log_fd, log, LOG_TAIL - 1,
			    size >= LOG_TAIL ? size - LOG_TAIL + 1 : 0);

	while (len > 0 && log[len - 1] == '\n')
		len--;
	log[len > 0 ? len : 0] = '\0';
	return log;
}

static int report_failure(const struct contender *contender, const char *what)
{
	char log[LOG_TAIL];
	const char *last_line = strrchr(read_log(contender, log), '\n');

	/* A reader has said why itself. */
	if (contender->read)
		return -ECHILD;
	if (!*log)
		return failure(-ECHILD, "%s %s: it gave no reason", contender->name, what);
	return failure(-ECHILD, "%s %s: %s", contender->name, what,
		       last_line ? last_line + 1 : log);
}

static bool has_exited(struct contender *contender, int *wait_status)
{
	if (waitpid(contender->pid, wait_status, WNOHANG) != contender->pid)
		return false;
	contender->pid = 0;
	return true;
}

static int wait_until_listening(struct contender *contender)
{
	uint64_t start = monotonic_ns(), last_active = start, cpu_ns = 0, now;
	char log[LOG_TAIL];
	int wait_status;

	while ((now = monotonic_ns()) < start + START_TIMEOUT_NS) {
		if (has_exited(contender, &wait_status))
			return report_failure(contender, "did not start");
		if (contender_cpu_ns(contender) > cpu_ns + RESTING_NS / 50 ||
		    contender_is_running(contender)) {
			cpu_ns = contender_cpu_ns(contender);
			last_active = now;
		}
		if (contender->read &&
		    __atomic_load_n(&contender->counters->ready, __ATOMIC_ACQUIRE))
			return 0;
		if (!contender->read && (strcasestr(read_log(contender, log), "listening on") ||
					 now > last_active + RESTING_NS))
			return 0;
		sleep_ns(POLL_NS);
	}
	return failure(-ETIMEDOUT, "%s did not start in time", contender->name);
}

int contender_start(struct contender *contender, const struct pair *pair)
{
	pid_t parent = getpid();

	if (!contender->counters) {
		contender->counters = mmap(NULL, sizeof(struct counters), PROT_READ | PROT_WRITE,
					   MAP_SHARED | MAP_ANONYMOUS, -1, 0);
		contender->log_fd = memfd_create("log", MFD_CLOEXEC);
	}
	if (contender->counters == MAP_FAILED || contender->log_fd < 0)
		return errno_failure("cannot start %s: %m", contender->name);
	*contender->counters = (struct counters){ 0 };
	fflush(stdout);
	contender->pid = fork();
	if (contender->pid < 0)
		return errno_failure("cannot start %s: %m", contender->name);
	if (!contender->pid)
		_exit(run_child(contender, pair, parent) ? EXIT_FAILURE : EXIT_SUCCESS);
	return wait_until_listening(contender);
}

static uint64_t number_in(const char *log, const char *pattern)
{
	uint64_t number = UNKNOWN_COUNT;
	regmatch_t match;
	regex_t regex;

	if (regcomp(&regex, pattern, REG_EXTENDED))
		return number;
	if (!regexec(&regex, log, 1, &match, 0))
		number = strtoull(strpbrk(log + match.rm_so, "0123456789"), NULL, 10);
	regfree(&regex);
	return number;
}

int contender_stop(struct contender *contender)
{
	uint64_t deadline = monotonic_ns() + STOP_TIMEOUT_NS;
	char log[LOG_TAIL];
	int wait_status;

	if (has_exited(contender, &wait_status))
		return report_failure(contender, "ended early");
	kill(contender->pid, SIGINT);
	while (!has_exited(contender, &wait_status)) {
		if (monotonic_ns() > deadline)
			return failure(-ETIMEDOUT, "%s did not stop in time", contender->name);
		sleep_ns(POLL_NS);
	}
	if (contender->read) {
		contender->captured = contender_packets(contender);
		contender->dropped = contender->counters->dropped;
		return wait_status ? failure(-ECHILD, "%s failed", contender->name) : 0;
	}
	/* As tcpdump, ipring, netsniff-ng and dumpcap put it. */
	contender->captured =
		number_in(read_log(contender, log),
			  "[0-9]+ packets? (captured|passed)|Packets captured: [0-9]");
	contender->dropped =
		number_in(log, "[0-9]+ (dropped\n|dropped$|packets? dropped by kernel)");
	return 0;
}

void contender_kill(struct contender *contender)
{
	if (contender->pid > 0) {
		kill(contender->pid, SIGKILL);
		waitpid(contender->pid, NULL, 0);
	}
	contender->pid = 0;
}

static uint64_t cpu_ns_of(pid_t pid)
{
	clockid_t clock;

	return clock_getcpuclockid(pid, &clock) ? 0 : clock_ns(clock);
}

/* Some programs, such as pmacctd, do part of their work in child processes. */
static uint64_t cpu_ns_of_children(pid_t pid)
{
	char text[64];
	uint64_t sum = 0;
	FILE *children;

	snprintf(text, sizeof(text), "/proc/%d/task/%d/children", pid, pid);
	children = fopen(text, "re");
	if (!children)
		return 0;
	while (fscanf(children, "%15s", text) == 1)
		sum += cpu_ns_of((pid_t)strtol(text, NULL, 10));
	fclose(children);
	return sum;
}

uint64_t contender_cpu_ns(struct contender *contender)
{
	/* A child that ends leaves the sum, which must not go back. */
	uint64_t children_ns = contender->read ? 0 : cpu_ns_of_children(contender->pid);

	contender->children_ns = MAX(contender->children_ns, children_ns);
	return cpu_ns_of(contender->pid) + contender->children_ns;
}

bool contender_is_running(const struct contender *contender)
{
	char text[128] = "", *name_end;
	ssize_t len;
	int fd;

	snprintf(text, sizeof(text), "/proc/%d/stat", contender->pid);
	fd = open(text, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return false;
	len = read(fd, text, sizeof(text) - 1);
	close(fd);
	name_end = len > 0 ? memrchr(text, ')', len) : NULL;
	return name_end && !strncmp(name_end, ") R", 3);
}

uint64_t contender_packets(const struct contender *contender)
{
	return __atomic_load_n(&contender->counters->packets[0], __ATOMIC_RELAXED) +
	       __atomic_load_n(&contender->counters->packets[1], __ATOMIC_RELAXED);
}

void print_json_start(const struct contender *contender)
{
	char name[ESCAPED_SIZE(sizeof(contender->name))];

	*escape(name, contender->name, strlen(contender->name), ESCAPE_JSON) = '\0';
	printf("{\"contender\":\"%s\"", name);
}

void print_json_count(const char *key, uint64_t count)
{
	if (count != UNKNOWN_COUNT)
		printf(",\"%s\":%" PRIu64, key, count);
}
