#include "kernelhost/gateway/dialects/session_api/export.h"

#include <sys/stat.h>

#include "base/file.h"
#include "kernelhost/gateway/http/share.h"
#include "kernelhost/session/folder.h"
#include "kernelhost/state/audit.h"

/* However long a journal is, a tenant with little else in flight can export it. */
#define MAX_CHARGE (SHARE_MAX_BUFFERED / 2)

static void write_document(void *job)
{
    struct export *export = job;
    if (export->reads_workspace)
        export->workspace = workspace_place_open(&export->place, &export->err);
    export->failed = (export->reads_workspace && export->workspace < 0) ||
                     export->write(export, &export->err) < 0;
}

static void export_free(struct export *export)
{
    close_fd(&export->lineage.journal);
    close_fd(&export->lineage.snapshots);
    close_fd(&export->workspace);
    free(export->place.tenant_folder);
    buffer_free(&export->document);
    session_release(&export->session);
    free(export);
}

static void on_written(void *job)
{
    struct export *export = job;
    struct request *request = export->request;
    request_charge(request, 0);
    if (*export->abandoned) {
        request_discard(request, &export->document);
        request_end(request);
    } else if (export->failed) {
        request_fail(request, &export->err);
    } else {
        audit_write(request->gateway->audit, export->event, request->token,
                    &export->session->record, NULL);
        request_reply_buffer(request, 200, "application/json", &export->document);
    }
    export_free(export);
}

static int open_sources(struct export *export, struct stat *journal, struct error *err)
{
    export->lineage.snapshots =
        session_open_file(export->session, SESSION_SNAPSHOTS, O_RDONLY | O_DIRECTORY, err);
    if (export->lineage.snapshots < 0 && err->number != ENOENT)
        return -1;
    export->lineage.journal = session_open_file(export->session, SESSION_JOURNAL, O_RDONLY, err);
    if (export->lineage.journal < 0)
        return export->reads_workspace || err->number != ENOENT ? -1 : 0;
    if (fstat(export->lineage.journal, journal) < 0)
        return error_system(err, "cannot read the journal");
    return 0;
}

void export_start(struct export *export, struct request *request, struct gateway_session *session)
{
    export->request = request;
    export->session = session_retain(session);
    export->abandoned = request_abandoned(request);
    export->place = workspace_place_of(session);
    export->workspace = export->lineage.journal = -1;
    struct stat journal = {0};
    if (open_sources(export, &journal, &export->err) < 0) {
        request_fail(request, &export->err);
    } else if (!request_charge(
                   request, MIN(2 * (uint64_t)journal.st_blocks * S_BLKSIZE + MIB, MAX_CHARGE))) {
        request_charge(request, 0);
        request_refuse(request, 429, "too_much_in_flight",
                       "this tenant has too many exports waiting or unread; let those finish");
    } else {
        request_work(request, write_document, on_written, export);
        return;
    }
    export_free(export);
}
