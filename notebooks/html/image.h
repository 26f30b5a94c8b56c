/* Images as data: URLs, from a MIME bundle, a cell's attachments or a linked file. */
#pragma once

#include "notebooks/html/html.h"

/*
 * Appends a data: URL for the bundle's best image and returns its MIME type, or NULL if it has
 * none. The URL needs no escaping, and in an <img> not even an SVG can run a script.
 */
const char *image_url(struct buffer *out, struct bytes bundle);

/* Appends `html` with a data: URL in each <img> that names an attachment or a readable file. */
void image_embed_all(struct buffer *out, struct bytes html, struct bytes attachments,
                     struct html_view *view);

/* Appends a data: URL for a file's content. False if that is no image. */
bool image_url_of_file(struct buffer *out, struct bytes content);
