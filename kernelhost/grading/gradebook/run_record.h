/* How a run went, as JSON: what a worker hands back, and what the gradebook keeps for next time. */
#pragma once

#include "kernelhost/grading/course/result.h"

#define RUN_RECORD_VERSION 1
#define RUN_RECORD_MAX_SIZE (16 * MIB)

void run_record_encode(struct buffer *out, const struct result *result);

/*
 * Replaces what result_reset forgets, and returns whether the text was a record of this version.
 * It cannot add a question or give one more than its points.
 */
bool run_record_decode(struct result *result, struct bytes text);
