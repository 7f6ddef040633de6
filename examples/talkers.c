// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * talkers FILE: the bytes from and to each remote host, a minute at a time.
 * Build: cc talkers.c $(pkg-config --cflags --libs ipring)
 */
#include <arpa/inet.h>
#include <ipring.h>
#include <stdio.h>
#include <string.h>

static int show(void *ctx, struct ipring_flows *flows, const struct ipring_interval *interval)
{
	int count = ipring_flows_select(flows, NULL);

	for (int i = 0; i < count; i++) {
		const struct ipring_flow_record *record = ipring_flows_record(flows, i);
		int family = record->key.parts & IPRING_KEY_IPV6 ? AF_INET6 : AF_INET;
		char host[INET6_ADDRSTRLEN] = "other";

		if (record->key.parts & IPRING_KEY_REMOTE)
			inet_ntop(family, record->key.remote, host, sizeof(host));
		printf("%s: %llu in, %llu out\n", host,
		       (unsigned long long)record->amounts[IPRING_FLOW_IN].bytes,
		       (unsigned long long)record->amounts[IPRING_FLOW_OUT].bytes);
	}
	return count < 0 ? count : 0;
}

int main(int argc, char **argv)
{
	struct ipring_options options = { .size = sizeof(options),
					  .file = argc > 1 ? argv[1] : "-",
					  .families = IPRING_FAMILY_IP };
	struct ipring_flows_options table = { .size = sizeof(table),
					      .on_interval = show,
					      .interval_ns = 60000000000,
					      .group = IPRING_GROUP_HOST };
	struct ipring_flows *flows = NULL;
	struct ipring *capture = NULL;
	struct ipring_error error;
	int err = ipring_flows_open(&table, &options, &flows, &error);

	if (!err)
		err = ipring_open(&options, &capture, &error);
	if (!err)
		err = ipring_flows_start(flows, capture, &error);
	if (err)
		fprintf(stderr, "%s\n", error.message);
	else if ((err = ipring_flows_run(flows)))
		fprintf(stderr, "%s\n",
			*ipring_last_error(capture) ? ipring_last_error(capture) : strerror(-err));
	ipring_flows_close(flows);
	ipring_close(capture);
	return err != 0;
}
