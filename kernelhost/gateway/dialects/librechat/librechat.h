/*
 * LibreChat's code API. It keeps files in "storage sessions", one for each upload and one for each
 * execution's output. Each of those is a session here, at rest, with its owner in a note.
 */
#pragma once

#include "kernelhost/gateway/http/request.h"
#include "kernelhost/gateway/sessions/registry.h"

/* Of a storage session or a file: 21 letters, digits, _ and -. */
struct short_id {
    char text[22];
};

/* access.c */
int librechat_check_keys(const struct settings *settings, struct error *err);
struct token *librechat_authenticate(struct request *request);

/* {tenant, user}, as LibreChat knows the caller. `claimed` stands in for a User-Id, or is NULL. */
json_t *caller_of(const struct request *request, const char *claimed);

/* storage.c */

/* Whose files are meant: the caller's, or with `kind` an agent's or a skill's. Each may be NULL. */
json_t *owner_of(const json_t *caller, const char *kind, const char *id, const char *version,
                 struct error *err);

/* The session is borrowed. Finding fails with ENOENT or EACCES. */
struct gateway_session *storage_create(const struct request *request, json_t *owner, bool at_rest,
                                       struct error *err);
struct gateway_session *storage_find(const struct request *request, const char *id,
                                     const json_t *owner, struct error *err);
const char *storage_id(const struct gateway_session *storage);

/* A file's id follows from its path. The entry is borrowed from a listing of files_list. */
struct short_id file_id(const char *path);
json_t *file_with_id(const json_t *listing, const char *id);

/* Whether a path is one that LibreChat may name. */
int file_check_name(const char *name, struct error *err);

/* files.c */
void librechat_upload(struct request *request);
void librechat_list(struct request *request);
void librechat_describe(struct request *request);
void librechat_download(struct request *request);
void librechat_delete(struct request *request);

/* exec.c */
void librechat_exec(struct request *request);
