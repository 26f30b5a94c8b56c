/*
 * The pictures that Markdown cells link to. Our pages fetch nothing, so each goes into the page
 * itself. A set of pictures is an object that maps their paths to their bytes.
 */
#pragma once

#include "kernelhost/grading/course/assignment.h"

/*
 * The instructor's that the masters show, and a student's among the `files` of `folder`, up to a
 * limit. It copies bytes and parses none. The caller frees the set.
 */
json_t *pictures_read(const struct assignment *assignment, int folder, const struct files *files);

/* An image_reader for notebooks/html/html.h. */
bool pictures_get(void *pictures, const char *path, struct buffer *content);
