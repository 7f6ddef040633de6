/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* tcpdump's options that ipring spells differently, or lacks. */

/* tcpdump's long name for the letter if it is not ipring's, or else NULL. */
const char *tcpdump_long_name(char letter);

/*
 * For an option that getopt could not take: its letter, or 0 and the word. If tcpdump has it, says
 * what to use instead and returns -EUSAGE. Otherwise returns 0.
 */
int tcpdump_refuse(int letter, const char *word);
