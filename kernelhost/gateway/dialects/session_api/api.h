/* The session API of docs/reference/server.md. openapi.json describes it, and routes.c lists it. */
#pragma once

#include "kernelhost/gateway/http/request.h"
#include "kernelhost/gateway/sessions/registry.h"

/* Each gives NULL once it has refused the request. */

/* The session that the path names. Obtaining creates it on first use. */
struct gateway_session *api_find(struct request *request);
struct gateway_session *api_obtain(struct request *request);

/* The JSON body, which may have no members but `known`. That list ends in NULL. */
json_t *api_body(struct request *request, const char *const *known);

/* listing.c */
void api_list_sessions(struct request *request);
void api_list_names(struct request *request);

/* sessions.c */
json_t *api_describe(const struct gateway_session *session);
void api_create_token(struct request *request);
void api_put_session(struct request *request);
void api_get_session(struct request *request);
void api_delete_session(struct request *request);

/* cells.c */
void api_execute(struct request *request);
void api_find_execution(struct request *request); /* to describe, follow or cancel it */
void api_approve(struct request *request);

/* commands.c */
void api_run_command(struct request *request);

/* control.c */
void api_interrupt(struct request *request);
void api_restart(struct request *request);
void api_checkpoint(struct request *request);
void api_list_checkpoints(struct request *request);
void api_delete_checkpoint(struct request *request);
void api_rollback(struct request *request);
void api_connect(struct request *request);

/* snapshots.c */
void api_snapshot(struct request *request);
void api_list_snapshots(struct request *request);
void api_delete_snapshot(struct request *request);
void api_restore(struct request *request);
void api_stop(struct request *request);
void api_list_variables(struct request *request);
void api_branch(struct request *request, const json_t *from, const struct create_options *options);

/* transfer.c */
void api_list_files(struct request *request);
void api_put_file(struct request *request);
void api_get_file(struct request *request);
void api_delete_file(struct request *request);

/* notebook.c and receipt.c */
void api_get_notebook(struct request *request);
void api_get_receipt(struct request *request);

/* server.c */
void api_list_profiles(struct request *request);
void api_get_profile(struct request *request);
void api_get_openapi(struct request *request);

/* health.c */
struct readiness {
    const char *reason; /* why no session can start, as a refusal's, or NULL */
    struct error why;
    uint64_t free_disk;
};

typedef void readiness_known(struct request *request, const struct readiness *readiness);
void api_check_readiness(struct request *request, readiness_known *known);
void api_get_health(struct request *request);
void api_get_readiness(struct request *request);

/* metrics.c */
void api_get_metrics(struct request *request);
