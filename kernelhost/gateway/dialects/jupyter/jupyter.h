/*
 * Jupyter's own API. A kernel there is a session here. What Jupyter calls a session, a document's
 * name for a kernel, is called a document in this folder.
 */
#pragma once

#include "kernelhost/gateway/http/request.h"
#include "kernelhost/gateway/sessions/registry.h"

/* kernelspecs.c */
void kernelspecs_list(struct request *request);
void kernelspecs_get(struct request *request);

/* The name under which a kernel of this profile is shown, unless it was asked for by another. */
const char *kernelspec_name(const struct request *request, const struct resolved_profile *resolved);

/* kernels.c */
void kernels_list(struct request *request);
void kernels_create(struct request *request);
void kernels_get(struct request *request);
void kernels_delete(struct request *request);
void kernels_interrupt(struct request *request);
void kernels_restart(struct request *request);

json_t *kernel_model(const struct request *request, const struct gateway_session *session);

/* Whether lists show it. One that has ended is still there for whoever knows its id. */
bool kernel_listed(const struct gateway_session *session);

/* For these two, NULL means that the request was refused. `wanted` is {name?, env?} or NULL. */
struct gateway_session *kernel_find(struct request *request, const char *id);
struct gateway_session *kernel_start(struct request *request, const json_t *wanted);

/* Erases the session, and then finishes the request. */
void kernel_delete(struct request *request, struct gateway_session *session);

/* documents.c */
void documents_list(struct request *request);
void documents_create(struct request *request);
void documents_get(struct request *request);
void documents_update(struct request *request);
void documents_delete(struct request *request);

bool documents_exist(const struct gateway_session *session);

/* channels.c. The dialect's state is its list of open sockets. */
void channels_open(struct request *request);
void *channels_start(struct gateway *gateway);
