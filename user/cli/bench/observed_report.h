/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* Tells what was seen on a real interface. */
#include "observe.h"

void print_observed_text(const struct observed *observed);

/* Prints ,"observed":{...} */
void print_observed_json(const struct observed *observed);

/* On standard error: where the reproduced traffic will differ from the real. */
void say_differences(const struct observed *observed);
