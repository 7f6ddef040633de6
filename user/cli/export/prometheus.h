/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* --prometheus: keeps a file of metrics up to date, for node_exporter's textfile collector. */
#include "collector.h"
#include "textfile.h"
#include "totals.h"

struct prometheus {
	const char *path;
	char *file_label; /* the path, as plain UTF-8 */

	const struct collector *collector; /* of --ipfix, or NULL */
	struct totals *totals;

	struct textfile file;
	int said_err;
};

int prometheus_add(struct prometheus *prometheus, const char *path,
		   const struct collector *collector);
