// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "bench.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

/* Student's t for 95%, at RUN_PARTS - 1 degrees of freedom. */
#define T_95 2.093

static int compare_doubles(const void *left, const void *right)
{
	double a = *(const double *)left, b = *(const double *)right;

	return (a > b) - (a < b);
}

double trimmed_mean(double *values, size_t count)
{
	/* Even three values lose their extremes, since a part may have few. */
	size_t cut = (count + 7) / 10;
	double sum = 0;

	qsort(values, count, sizeof(*values), compare_doubles);
	for (size_t i = cut; i < count - cut; i++)
		sum += values[i];
	return sum / (double)(count - 2 * cut);
}

static double mean_of(const double parts[RUN_PARTS])
{
	double sum = 0;

	for (int i = 0; i < RUN_PARTS; i++)
		sum += parts[i];
	return sum / RUN_PARTS;
}

/* Of parts that lie this far apart; at 0 it is the variance. */
static double covariance(const double parts[RUN_PARTS], int distance)
{
	double mean = mean_of(parts), sum = 0;

	for (int i = distance; i < RUN_PARTS; i++)
		sum += (parts[i] - mean) * (parts[i - distance] - mean);
	return sum / (RUN_PARTS - 1);
}

/* From twice the variance of a mean, since the other run errs as much as this one. */
static double spread_of(double variance)
{
	return T_95 * sqrt(2 * variance / RUN_PARTS);
}

/* Correlation between neighbouring parts widens the spread if positive, and else narrows it. */
double lagging_spread(const double parts[RUN_PARTS])
{
	return spread_of(MAX(covariance(parts, 0) + 2 * covariance(parts, 1), 0));
}

struct estimate estimate_from(const double parts[RUN_PARTS])
{
	return (struct estimate){ mean_of(parts),
				  MAX(spread_of(covariance(parts, 0)), lagging_spread(parts)) };
}
