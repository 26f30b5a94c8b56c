/*
 * Runs a function in a child that has given up root, and returns its answer. It is how a command
 * that must keep its privileges reads what came from a jail.
 */
#pragma once

#include "base/json_tree.h"

/* `fd` is the only descriptor that the child keeps, besides the standard three. */
typedef json_t *unprivileged_fn(int fd, const void *context, struct error *err);

/* The caller owns the answer. A process that is not root just calls the function. */
json_t *unprivileged_call(unprivileged_fn *function, int fd, const void *context,
                          struct error *err);
