/*
 * Files built into the program, so that it needs nothing beside itself. An asset is named by its
 * path in the source tree ("notebooks/html/page.css"); the guest programs are "guest/init" and so
 * on.
 */
#pragma once

#include "base/buffer.h"

struct asset {
    const char *path;
    const char *start; /* a NUL follows the content */
    const char *end;
};

/* Made by tools/embed, and ended by a NULL path. */
extern const struct asset ASSETS[];

/* The asset must exist. */
struct bytes asset_get(const char *path);

static inline struct bytes asset_content(const struct asset *asset)
{
    return (struct bytes){asset->start, (size_t)(asset->end - asset->start)};
}
