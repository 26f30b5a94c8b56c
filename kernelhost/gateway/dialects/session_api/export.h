/*
 * A document made from a session's journal, as one of its tenant's long jobs. While it waits or
 * runs, the tenant is charged for the memory that it will take.
 */
#pragma once

#include "kernelhost/gateway/dialects/session_api/api.h"
#include "kernelhost/receipts/lineage.h"

/* The first member of a larger allocation. */
struct export
{
    const char *event; /* for the audit log */

    /* Runs on a thread, and fills in `document`. It gives up once `abandoned` is true. */
    int (*write)(struct export * export, struct error * err);
    bool reads_workspace;

    /* Set by export_start. */
    struct lineage lineage;
    struct workspace_place place;
    int workspace;
    const atomic_bool *abandoned;
    struct request *request;
    struct gateway_session *session;
    struct buffer document;
    bool failed;
    struct error err;
};

/* Takes the export, and answers the request. The session's record lives as long as the export. */
void export_start(struct export *export, struct request *request, struct gateway_session *session);
