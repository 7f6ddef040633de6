// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "file.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "unpack.h"

#define MAGIC_LEN PACKED_MAGIC_LEN

static int refuse_format(struct reader *reader, const uint8_t *magic)
{
	const struct other_packing *other = find_other_packing(magic);

	if (is_packed(magic))
		return damaged(reader, "is compressed twice: unpack it once");
	if (other)
		return damaged(reader,
			       "is compressed with %s, and ipring unpacks only gzip and zstd: "
			       "pipe it through %s and read standard input",
			       other->format, other->unpacker);
	return damaged(reader, "is not a pcap or pcapng file");
}

static int tell_format(struct reader *reader)
{
	struct input *input = &reader->input;
	int err = input_need(input, MAGIC_LEN);

	if (!err && !input->unpacker && is_packed(input->next))
		err = input_unpack(input) ?: input_need(input, MAGIC_LEN);
	if (err == -ENODATA && input->next == input->end)
		return damaged(reader, "is empty");
	if (err == -ENODATA)
		return damaged(reader, "is not a pcap or pcapng file");
	if (err)
		return err;
	if (!memcmp(input->next, "\n\r\r\n", MAGIC_LEN))
		reader->read = pcapng_read;
	else if (classic_recognize(reader, input->next))
		reader->read = classic_read;
	else
		return refuse_format(reader, input->next);
	return 0;
}

static int read_first(struct reader *reader, struct stored_frame *frame)
{
	return tell_format(reader) ?: reader->read(reader, frame);
}

int capture_file_tell_format(struct capture_file *file)
{
	return tell_format(&file->reader);
}

int capture_file_explain(const struct capture_file *file, int err, struct ipring_error *error)
{
	const struct reader *reader = &file->reader;
	const char *unpacked = reader->input.unpacker ? " of the unpacked data" : "";

	if (err == -ENODATA && reader->input.next == reader->input.end && !reader->input.to_skip)
		return 0;
	if (err == -ENODATA)
		return fail(error, -EBADMSG, "%s is cut off in the record at offset %" PRIu64 "%s",
			    file->name, reader->record_offset, unpacked);
	if (err == -EILSEQ && reader->input.unpacker)
		return fail(error, -EBADMSG, "%s %s", file->name,
			    unpacker_fault(reader->input.unpacker));
	if (err == -EBADMSG && reader->read == read_first)
		return fail(error, err, "%s %s", file->name, reader->damage.message);
	if (err == -EBADMSG)
		return fail(error, err, "%s is damaged at offset %" PRIu64 "%s: %s", file->name,
			    reader->record_offset, unpacked, reader->damage.message);
	return fail(error, err == -EINVAL ? -EIO : err, "cannot read %s: %s", file->name,
		    strerror(-err));
}

int capture_file_open(struct capture_file *file, const char *path, struct owner_choice *choice,
		      struct shared_interfaces *shared, struct annotations *annotations,
		      struct ipring_error *error)
{
	struct reader *reader = &file->reader;
	int err;

	*reader = (struct reader){ .input.fd = -1,
				   .read = read_first,
				   .owners.choice = choice,
				   .shared = shared,
				   .has_extras = shared,
				   .annotations = annotations };
	file->name = strdup(strcmp(path, "-") != 0 ? path : "standard input");
	if (!file->name)
		return fail(error, -ENOMEM, "out of memory");
	err = input_open(&reader->input, path);
	if (err)
		return capture_file_explain(file, err, error);
	if (isatty(reader->input.fd))
		return fail(error, -EINVAL, "%s is a terminal, not a capture", file->name);
	return 0;
}

void capture_file_rewind(struct capture_file *file)
{
	struct reader *reader = &file->reader;

	reader_forget_interfaces(reader);
	free(reader->interfaces);
	free(reader->conversion);
	free((uint8_t *)reader->gathered.bytes);
	file_owners_free(&reader->owners);
	input_rewind(&reader->input);
	*reader = (struct reader){ .input = reader->input,
				   .read = read_first,
				   .owners.choice = reader->owners.choice,
				   .shared = reader->shared,
				   .has_extras = reader->shared,
				   .annotations = reader->annotations };
}

void capture_file_close(struct capture_file *file)
{
	capture_file_rewind(file);
	input_close(&file->reader.input);
}

void capture_file_free(struct capture_file *file)
{
	capture_file_close(file);
	free(file->name);
}
