/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/*
 * How much of what was written a reader has yet to take. A pipe has room again only once a page is
 * read, and a socket after tens of kilobytes, but this count follows every byte.
 */

/* Call before leaving the network namespace that standard output came from. */
void unread_init(void);

/* Safe in a signal handler. 0 where the kernel does not tell, as for a pseudo-terminal. */
unsigned int unread_bytes(int fd);
