// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "args.h"

#include "cli.h"
#include "run/messages.h"

#define TARGET(type) ((type *)((char *)values + spec->field))

SETTER(set_nothing)
{
	return 0;
}

SETTER(set_true)
{
	*TARGET(bool) = true;
	return 0;
}

SETTER(set_flag)
{
	*TARGET(uint32_t) |= spec->max;
	return 0;
}

SETTER(set_string)
{
	if (*TARGET(const char *))
		return usage_error("--%s is given twice", spec->name);
	*TARGET(const char *) = argument.value;
	return *argument.value ? 0 : usage_error("--%s: the value is empty", spec->name);
}

SETTER(set_count)
{
	return parse_count(argument, spec->min, spec->max, TARGET(uint64_t));
}

SETTER(set_seconds)
{
	return parse_seconds(argument, TARGET(uint64_t));
}

SETTER(set_choice)
{
	return parse_choice(argument, spec->value, TARGET(unsigned int));
}
