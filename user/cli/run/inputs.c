// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "inputs.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli.h"
#include "messages.h"

static void add(struct inputs *inputs, const char *path)
{
	struct stat *file = &inputs->files[inputs->count];

	/* If this fails, so does opening the capture, which says why. */
	if (strcmp(path, "-") != 0 ? stat(path, file) : fstat(STDIN_FILENO, file))
		return;
	if (S_ISFIFO(file->st_mode) || S_ISSOCK(file->st_mode))
		inputs->pipe_count++;
	else
		inputs->file_bytes += file->st_size;
	inputs->count++;
}

int inputs_find(struct inputs *inputs, const struct ipring_options *source)
{
	size_t more = 0;

	*inputs = (struct inputs){ 0 };
	if (!source->file)
		return 0;
	while (source->more_files && source->more_files[more])
		more++;
	inputs->files = calloc(1 + more, sizeof(*inputs->files));
	if (!inputs->files)
		return out_of_memory();
	add(inputs, source->file);
	for (size_t i = 0; i < more; i++)
		add(inputs, source->more_files[i]);
	return 0;
}

void inputs_free(struct inputs *inputs)
{
	free(inputs->files);
}

bool inputs_include(const struct inputs *inputs, const struct stat *file)
{
	for (size_t i = 0; i < inputs->count; i++)
		if (is_same_file(file, &inputs->files[i]))
			return true;
	return false;
}
