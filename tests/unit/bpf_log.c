// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* An application's own libbpf logger, while its threads open captures. */
#include <bpf/libbpf.h>
#include <pthread.h>
#include <sched.h>

#include "live/bpf_log.h"
#include "unit.h"

static int messages;

static int count_message(enum libbpf_print_level level, const char *format, va_list args)
{
	messages++;
	return 0;
}

static void *make_libbpf_complain(void *unused)
{
	bpf_object__open_mem("no ELF", 6, NULL);
	return NULL;
}

static void only_the_applications_messages_reach_it(void **state)
{
	pthread_t thread;

	libbpf_set_print(count_message);
	bpf_log_begin(NULL);
	make_libbpf_complain(NULL);
	assert_int_equal(messages, 0);
	pthread_create(&thread, NULL, make_libbpf_complain, NULL);
	pthread_join(thread, NULL);
	bpf_log_end();
	assert_true(messages > 0);
}

static void ignore_packet(void *ctx, const struct ipring_packet *packet)
{
}

static void *open_and_close(void *result)
{
	const struct ipring_options options = { .size = sizeof(options),
						.interfaces = "lo",
						.on_incoming = ignore_packet };
	struct ipring *capture = NULL;

	*(int *)result = ipring_open(&options, &capture, NULL);
	ipring_close(capture);
	return NULL;
}

static void it_outlasts_threads_that_open_at_once(void **state)
{
	pthread_t threads[4];
	int results[ARRAY_SIZE(threads)];

	assert_int_equal(unshare(CLONE_NEWNET), 0);
	libbpf_set_print(count_message);
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		pthread_create(&threads[i], NULL, open_and_close, &results[i]);
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++) {
		pthread_join(threads[i], NULL);
		assert_int_equal(results[i], 0);
	}
	assert_true(libbpf_set_print(NULL) == count_message);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_the_applications_messages_reach_it),
		cmocka_unit_test(it_outlasts_threads_that_open_at_once),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
