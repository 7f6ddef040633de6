// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * write IN OUT: copies the packets that have a payload to a pcapng file.
 * Build: cc write.c $(pkg-config --cflags --libs ipring)
 */
#include <ipring.h>
#include <stdio.h>

static struct ipring *capture;
static struct ipring_writer *writer;

static void on_packet(void *ctx, const struct ipring_packet *packet)
{
	size_t len;

	ipring_payload(packet, &len);
	/* Closing the writer will say what went wrong. */
	if (len && ipring_writer_write(writer, packet))
		ipring_stop(capture);
}

int main(int argc, char **argv)
{
	struct ipring_options options = { .size = sizeof(options),
					  .file = argc > 1 ? argv[1] : "-",
					  .families = IPRING_FAMILY_ALL,
					  .on_packet = on_packet };
	struct ipring_writer_options output = { .size = sizeof(output),
						.path = argc > 2 ? argv[2] : "payloads.pcapng" };
	struct ipring_error error;
	int err = ipring_open(&options, &capture, &error), run_err = 0;

	output.capture = capture;
	if (!err)
		err = ipring_writer_open(&output, &writer, &error);
	if (!err) {
		run_err = ipring_run(capture);
		err = ipring_writer_close(writer, NULL, &error);
	}
	if (err || run_err)
		fprintf(stderr, "%s\n", err ? error.message : ipring_last_error(capture));
	ipring_close(capture);
	return err || run_err;
}
