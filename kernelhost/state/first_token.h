/* The token that a server has from its first start, so that it can be used at once. */
#pragma once

#include "kernelhost/state/audit.h"
#include "kernelhost/state/directory.h"

/* Stores FIRST_TOKEN with the `given` secret or, if that is NULL, one that is made and kept. */
int first_token_store(const struct state *state, const char *given, struct audit *audit,
                      struct error *err);
