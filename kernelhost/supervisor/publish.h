/*
 * The last step before clients and the journal. Stream messages that follow each other closely are
 * merged here, so a loop of prints costs a browser some dozens of messages a second. Everything
 * else that goes out comes through here too, and so stays in order with them.
 */
#pragma once

#include "base/json_tree.h"
#include "kernelhost/supervisor/request.h"

struct publisher *publisher_new(struct supervisor *s);

/* An iopub message. `request` is its parent, or NULL if that has ended. */
void publish(struct supervisor *s, struct request *request, struct message *message);

/* Sends the text that is waiting to be merged. */
void publish_flush(struct supervisor *s);

/* A reply or a prompt, to the client that asked. */
void publish_reply(struct request *request, struct message *message);

void publish_status(struct request *request, const char *state);

/* Sends whichever of busy, `reply` and idle is still owed, and frees the request, less its cell. */
void publish_end(struct request *request, struct message *reply);

/* Our own words, on the request's stderr. */
void publish_notice(struct request *request, const char *text);

/* Appends to the journal, if there is one, or else marks the loss there. */
void publish_record(struct supervisor *s, const struct message *message, bool durable);

/*
 * The same for a cell or a command. One that `will_run` must not if this fails: the journal could
 * not say that it had, or a retry with its key would run it again.
 */
int publish_record_request(struct request *request, bool will_run, struct error *err);

/* A host-channel notice, for the journal and for clients that watch. */
void publish_event(struct supervisor *s, const char *type, const char *content);
void publish_tree(struct supervisor *s, const char *type, const json_t *content);
