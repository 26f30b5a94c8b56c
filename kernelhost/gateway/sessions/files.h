/*
 * A session's files, with all that can block done off the loop. None of it wakes the session. Paths
 * are relative to the workspace, or start with SERVER_WORKSPACE. `token` is for the audit log.
 *
 * Every callback runs exactly once and only from the loop, with `err` NULL on success.
 */
#pragma once

#include "kernelhost/gateway/sessions/session.h"
#include "kernelhost/state/token.h"

#define FILES_MAX_LISTED 10000

/*
 * Borrows {"files": [{path, type, size, modified}], "truncated"}, sorted by path. The type is
 * "file", "folder" or "other", and paths are from the workspace's top.
 */
typedef void files_listed(void *context, json_t *listing, const struct error *err);

/* All that is beneath `folder`; "" is the workspace. */
void files_list(struct gateway_session *session, const char *folder, files_listed *done,
                void *context);

/* The callback takes the descriptor. EACCES if the profile does not export that file. */
typedef void files_opened(void *context, int fd, const struct error *err);
void files_open(struct gateway_session *session, const struct token *token, const char *path,
                files_opened *done, void *context);

/* The same into memory: the first `limit` bytes, borrowed, and the whole file's size. */
typedef void files_content(void *context, struct bytes content, uint64_t size,
                           const struct error *err);
void files_read(struct gateway_session *session, const struct token *token, const char *path,
                size_t limit, files_content *done, void *context);

typedef void files_done(void *context, const struct error *err);

/* A file, or a folder with all in it. */
void files_remove(struct gateway_session *session, const struct token *token, const char *path,
                  files_done *done, void *context);

/*
 * Borrows an array with an object for each of `paths`: its extended attributes that start with
 * `prefix`, as text. It is empty for what is no file of the workspace. Each first gets those in
 * `given`, which may be NULL.
 */
void files_attributes(struct gateway_session *session, const json_t *paths, const char *prefix,
                      const json_t *given, files_listed *done, void *context);

/* Appends the path in its plain relative form, or says why it names nothing in a workspace. */
int files_resolve(struct buffer *out, const char *path, struct error *err);

/* A path from files_resolve, or from the disk, as a client must spell it: see base/file_name.h. */
json_t *files_spell(struct bytes path);

/* Rewords a failure on that path for a client, and gives it the number that request_fail wants. */
int files_explain(const char *path, struct error *err);

/* An upload replaces its file atomically, makes missing folders and keeps to the disk quota. */
struct upload;

struct upload_handlers {
    /*
     * Optional: there is room, at first and again after upload_write said there was none. It is
     * never called after upload_finish.
     */
    void (*ready)(void *context);

    /* The last call: after upload_finish, or at any time with an error. It frees the upload. */
    void (*done)(void *context, uint64_t size, bool replaced, const struct error *err);
};

/* `expected` lets a file that cannot fit be refused early; 0 if it is not known. */
struct upload *upload_start(struct gateway_session *session, const struct token *token,
                            const char *path, uint64_t expected,
                            const struct upload_handlers *handlers, void *context,
                            struct error *err);

/* Always takes the piece. False asks the caller to wait for `ready` before it brings more. */
bool upload_write(struct upload *upload, struct bytes piece);
void upload_finish(struct upload *upload);

/* Leaves the old file as it was, unless upload_finish got there first. No handler runs after. */
void upload_abandon(struct upload *upload);
