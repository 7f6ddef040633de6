// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* "ipring flows": a record for each conversation and interval. */
#include "commands.h"

#include "export/export.h"

#include "flows/record_printer.h"
#include "run/messages.h"

#define FIELD(name) offsetof(struct flow_options, name)

static SETTER(set_metrics_path)
{
	if (!strcmp(argument.value, "-"))
		return usage_error(
			"--prometheus replaces a file after each interval, so it cannot write to standard output; name a file");
	return set_string(values, spec, argument);
}

/* clang-format off */
static const struct option_spec export_group[] = {
	{ 95, "ipfix", 0, "HOST:PORT", "also export to this collector, over UDP", set_string, FIELD(collector), 0, 0 },
	{ 96, "prometheus", 0, "FILE", "also keep this file of metrics up to date", set_metrics_path, FIELD(metrics_path), 0, 0 },
	{ 0 }
};
/* clang-format on */

int print_flows(const struct flow_options *options)
{
	struct consumers consumers = { 0 };
	struct consumer *consumer = consumers_add(&consumers);
	struct record_printer printer;
	struct ipfix ipfix;
	struct prometheus prometheus;
	int err = flow_run_init(options, consumer) ?: record_printer_add(&printer, consumer);

	if (!err && options->collector)
		err = ipfix_add(&ipfix, options->collector);
	if (!err && options->metrics_path)
		err = prometheus_add(&prometheus, options->metrics_path,
				     options->collector ? &ipfix.collector : NULL);
	if (!err)
		err = session_run(&options->source, &options->run, &consumers);
	return consumers_close(&consumers, err);
}

static int run_flows(void *options, int count, char **words)
{
	return flow_command(options, count, words, print_flows);
}

static const struct command_group groups[] = {
	{ source_group, offsetof(struct flow_options, source),
	  "family ipv4 ipv6 direction filter-file count tunnels udp-type numeric" },
	{ live_group, offsetof(struct flow_options, source), NULL },
	{ file_group, offsetof(struct flow_options, source), NULL },
	{ owner_group, offsetof(struct flow_options, source), NULL },
	{ run_group, offsetof(struct flow_options, run), NULL },
	{ format_group, offsetof(struct flow_options, lines), NULL },
	{ lines_group, offsetof(struct flow_options, lines), "names" },
	{ flow_group, 0, NULL },
	{ export_group, 0, NULL },
	{ 0 },
};

const struct command flows_command = {
	.name = "flows",
	.operands = "IFACE[,IFACE...]|any|-r FILE [OPTION...] [FILTER...]",
	.summary = "a record for each conversation, live or from a file",
	.examples = "  sudo ipring flows any --format json --interval 10 not port 22\n"
		    "  ipring flows -r capture.pcapng --group host --interval 3600\n",
	.groups = groups,
	.options_size = sizeof(struct flow_options),
	.run = run_flows,
};
