/* Where a Python finds its packages, worked out from its files by the rules of its `site` module.
 */
#pragma once

#include "kernelhost/profile/installation/installation.h"

/* Completes an installation whose program and prefixes are known. */
void python_add_libraries(struct installation *python);

bool python_has_package(const struct installation *python, const char *name);
