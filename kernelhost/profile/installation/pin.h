/* Pinning a profile to its packages: --pin is an inventory's digest, or a file that holds one. */
#pragma once

#include "kernelhost/profile/installation/packages.h"

/* Fails, naming what changed, if the installation has drifted from `pin`. NULL is no pin. */
int pin_enforce(const char *pin, const struct installation *installation, struct error *err);

/* Keeps an inventory in the user's cache, so that a bare digest can later be explained. */
void pin_remember(const json_t *inventory);
