/* Finds what a pyenv shim would run, by pyenv's rules but without running it. */
#pragma once

#include "base/error.h"

bool pyenv_is_shim(const char *path);

/* The caller frees the result. */
char *pyenv_resolve(const char *shim, struct error *err);
