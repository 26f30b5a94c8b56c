#pragma once

#include "base/error.h"

/* Evaluates to -1, with `number` set but not spelled out: a server picks its status by it. */
#define error_because(err, cause, ...)                                                             \
    (error_record(err, ERROR_FAILED, 0, __VA_ARGS__), (err)->number = (cause), error_result())
