/*
 * Notices that an installation has changed, for a call of stat on each package. It holds the
 * folders open, so it goes on working in a process that gives up root and can no longer follow
 * their paths.
 */
#pragma once

#include "base/json_tree.h"
#include "kernelhost/profile/installation/installation.h"

struct package_watch;

/* Borrows the installation. */
struct package_watch *package_watch_new(const struct installation *installation);
void package_watch_free(struct package_watch **watch);

/* True at the first call, and after each change. `when` is the wall time of the last one. */
bool package_watch_changed(struct package_watch *watch, double *when);

/* Makes the next call a first one. */
void package_watch_forget(struct package_watch *watch);

/* As inventory_of, but fails rather than leave out a package that it may not read. */
json_t *package_watch_take(struct package_watch *watch, struct error *err);
