/* The images that a session keeps for itself, by their names in its store. */
#pragma once

#include "kernelhost/supervisor/snapshot_job.h"

#define WHY_UNSAVED ".unsaved" /* what went wrong when the last kernel was put to rest */

bool own_image_exists(const struct supervisor *s, const char *name);

/* It is on disk on return. A failure is logged. */
int own_image_rename(const struct supervisor *s, const char *from, const char *to);

/* Needs no room on the disk, as a rename or a deletion may: the image can never load again. */
void own_image_disown(const struct supervisor *s, const char *name);

/* `names` has spaces between them. */
void own_image_delete(struct supervisor *s, const char *names);

/* The variables are gone for good. */
void own_image_forget(struct supervisor *s);
