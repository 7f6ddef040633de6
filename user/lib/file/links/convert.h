/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/*
 * Turns the frames of the rarer link types into Ethernet or Linux cooked ones as they are read.
 * It steps in front of reader->read only once a file has such an interface, so others pay nothing.
 */
#include "file/file.h"

/* The link type of a frame that held no packet. The conversion has counted it. */
#define LINKTYPE_PASSED_OVER UINT32_MAX

/* reader->read has changed, and the next frame must be read through it. */
#define READ_CHANGED 1

/* A format calls this for an interface it has just added. Returns 0, READ_CHANGED or -ENOMEM. */
int conversion_prepare(struct reader *reader);

/* Gives a notice for each kind of frame that was passed over in the file of this name. */
void conversion_report(const struct reader *reader, struct ipring *capture, const char *name);
