/* What the files of this folder ask of each other, and dialects have no use for. */
#pragma once

#include "kernelhost/gateway/access/tenant.h"
#include "kernelhost/gateway/sessions/session.h"

/* session.c */

/* Takes the record's contents. */
struct gateway_session *session_new(struct gateway *gateway, struct record *record);

/* Orders a supervisor, or takes a socket to one that is running. */
int session_launch(struct gateway_session *session, struct error *err);
void session_adopt(struct gateway_session *session, int socket);

/* Charges a running session to its tenant, and tells the supervisor whose it is. */
void session_claim(struct gateway_session *session, const json_t *env, bool is_new);
void session_tell_claim(struct gateway_session *session, const json_t *env);

/* In place of any earlier watcher; NULL for none. */
void session_watch(struct gateway_session *session, session_watcher *changed, void *context);

/* Closes the link as if the supervisor had. */
void session_drop_link(struct gateway_session *session);

/* pending_calls.c */

/* Refreshes `description`. False if the session is not running, and then `answer` is not called. */
bool session_describe(struct gateway_session *session, session_answer *answer, void *context);

/* storage.c */

/* Writes the record as session_note does. If that fails, `failed` is called, unless it is NULL. */
void session_save(struct gateway_session *session, void (*failed)(struct gateway_session *session));

/* Brings the tenant's `record_weight` up to date. */
void session_weigh(struct gateway_session *session);

/* Whether the tenant's records leave room for more; if not, EAGAIN. */
int records_have_room(const struct tenant *tenant, struct error *err);

/* Takes a reference, ends the session, removes its folder and then calls `done`, unless NULL. */
void session_erase(struct gateway_session *session, void (*done)(void *context), void *context);

/* usage.c */

/* Takes in the `usage` of a describe_reply or a notice, and the start and the end of a cell. */
void usage_report(struct gateway_session *session, struct bytes usage);
void usage_begin_cell(struct gateway_session *session);
void usage_end_cell(struct gateway_session *session, struct bytes verdict);

/* Once the supervisor has ended: makes what it used a part of the record. */
void usage_settle(struct gateway_session *session);

/* Makes the tenant's count of disk agree with the record's usage. */
void usage_charge_disk(struct gateway_session *session);

/* Refreshes the sizes in the record's usage on a thread, and then calls `done`. */
void usage_measure(struct gateway_session *session, void (*done)(void *context), void *context);

/* The same after a change to its files, if any limit on disk depends on it. */
void usage_refresh(struct gateway_session *session);

/* Counts it without measuring, unless it `replaced` a file. */
void usage_add_upload(struct gateway_session *session, uint64_t size, bool replaced);

/* upload.c: something other than an upload may have changed the workspace. */
void uploads_measure_again(struct gateway_session *session);

/* named_execution.c: drops the finished ones, of a session that is no longer anybody's. */
void executions_forget(struct gateway_session *session);

/* recover.c: the sessions that an earlier gateway left, oldest first. The caller takes them all. */
int sessions_recover(struct gateway *gateway, struct gateway_session ***found, size_t *count,
                     struct error *err);

/* registry.c: registry_create in two steps, between which nobody else can find the session. */
struct create_options;
struct gateway_session *registry_reserve(struct gateway *gateway, const struct token *token,
                                         const struct create_options *options, bool running,
                                         struct error *err);

/* Takes the reference, and erases the session if it can no longer be admitted. */
int registry_enter(struct gateway_session *session, const struct token *token,
                   const struct create_options *options, struct error *err);

/* rest.c */

/* As tenant_has_room, but an idle session counts as room under --when-full hibernate. */
int room_check(struct gateway *gateway, const struct tenant *tenant, uint64_t memory,
               struct error *err);

/* Charges it to its tenant, at once or when there is room. If none is found it ends again. */
void room_take(struct gateway_session *session, bool is_new);

/* After a session has given up its place. */
void room_review(struct gateway *gateway);

/* snapshots.c */
int snapshot_check_name(const char *id, struct error *err);

/* Gives the error of a supervisor's reply, which may be NULL, its number. */
void snapshot_classify(const struct message *reply, struct error *err);
