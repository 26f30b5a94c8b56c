/* What a cell's value must be like: metadata.kernelhost.expect, a list of JSON Schemas. No I/O. */
#pragma once

#include "protocol/message.h"

#define UNEXPECTED_VALUE "UnexpectedValue"

/*
 * `reply` is the kernel's, with its secrets already redacted. Returns NULL if the cell failed by
 * itself, nothing was expected or the value is as expected; else an error reply to take its place.
 */
struct message *expectation_judge(const struct message *request, const struct message *reply);
