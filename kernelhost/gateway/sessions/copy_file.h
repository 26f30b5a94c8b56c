/* A file from one session's workspace into another's, a piece at a time and off the loop. */
#pragma once

#include "kernelhost/gateway/sessions/files.h"

struct file_place {
    struct gateway_session *session;
    const char *path;
};

/* It counts as an upload, and as no download. `done` runs once, perhaps at once. */
void copy_file(struct file_place from, struct file_place to, const struct token *token,
               files_done *done, void *context);
