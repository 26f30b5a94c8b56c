/* Images in a MIME bundle. */
#pragma once

#include "base/buffer.h"

/*
 * Appends a data: URL for the bundle's best image and returns its MIME type, or NULL if it has
 * none. The URL needs no escaping, and in an <img> not even an SVG can run a script.
 */
const char *image_url(struct buffer *out, struct bytes bundle);
