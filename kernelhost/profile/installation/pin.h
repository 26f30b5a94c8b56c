/* Pinning a profile to its packages: --pin takes an inventory's digest, or a file that holds one.
 */
#pragma once

#include "kernelhost/profile/installation/packages.h"

/* Fails, naming what changed, if the profile has a pin and the installation has drifted from it. */
int pin_check(const struct resolved_profile *resolved, struct error *err);

/* Keeps an inventory in the user's cache, so that a bare digest can later be explained. */
void pin_remember(const json_t *inventory);
