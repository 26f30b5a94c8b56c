/*
 * What an installation holds, read from the packages' own records:
 *
 *     {"version": 1, "digest": "sha256:...",
 *      "interpreter": {"name": "python3.12", "path": "...", "digest": "sha256:..."},
 *      "packages": [{"kind": "pypi", "name": "numpy", "version": "2.1.0"}, ...]}
 *
 * The digest covers the interpreter's bytes and each package's kind, name and version.
 */
#pragma once

#include "base/json_tree.h"
#include "kernelhost/profile/installation/installation.h"

#define INVENTORY_VERSION 1

/* Reads the installation, so call it before privilege_drop. The caller owns the result. */
json_t *inventory_of(const struct installation *installation, struct error *err);

/* Appends a phrase for each difference, as "numpy was 2.0.0 and is 2.1.0". */
void inventory_compare(const json_t *before, const json_t *now, struct strings *changes);

/* A CycloneDX 1.5 bill of materials, which the caller owns. */
json_t *inventory_cyclonedx(const json_t *inventory, const char *profile_name);
