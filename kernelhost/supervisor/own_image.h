/* The images that a session keeps for itself, by their names in its store. */
#pragma once

#include "kernelhost/supervisor/snapshot_job.h"

#define WHY_UNSAVED ".unsaved" /* what went wrong when the last kernel was put to rest */

bool own_image_exists(const struct supervisor *s, const char *name);

/* It is on disk on return. A failure is logged, and leaves no image that passes for current. */
int own_image_rename(struct supervisor *s, const char *from, const char *to);

/* `names` has spaces between them. */
void own_image_delete(struct supervisor *s, const char *names);

/* The variables are gone for good. */
void own_image_forget(struct supervisor *s);
