/* Asks a Python what its files do not tell. It runs in a jail, made by a child process. */
#pragma once

#include "kernelhost/profile/plan/resolved_profile.h"

/*
 * Runs the interpreter with `arguments`, which end in NULL, and `input` as its standard input. Of
 * the profile it gets the limits alone. Appends what it printed, up to 1 MiB, unless `answer` is
 * NULL. If it fails, the error is an ERROR_USAGE with the last line of its standard error.
 */
int ask_python(const struct resolved_profile *resolved, const char *const *arguments,
               struct bytes input, struct buffer *answer, struct error *err);
