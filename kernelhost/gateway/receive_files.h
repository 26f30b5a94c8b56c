/* A request's body into a session: as one file, perhaps in gzip, or as a form of several. */
#pragma once

#include "kernelhost/gateway/http/request.h"
#include "kernelhost/gateway/sessions/session.h"

struct receive_handlers {
    /*
     * Chooses a file's session and returns its path there, which is then freed. `name` is empty for
     * a body that is no form. `fields` holds the form's plain fields so far, as strings.
     */
    char *(*place)(void *context, const char *name, const json_t *fields,
                   struct gateway_session **session, struct error *err);

    /* The last call, perhaps at once. It must finish the request. Files before a failure stay. */
    void (*done)(void *context, const struct error *err);
};

/* For a route with ROUTE_STREAM_BODY. A part is a file if it has a file name or is named "file". */
void receive_files(struct request *request, const struct receive_handlers *handlers, void *context);
