/* A session's receipt. It reads every file, so it is one of its tenant's long jobs. */
#include "kernelhost/gateway/dialects/session_api/export.h"
#include "kernelhost/receipts/environment_log.h"

struct signing {
    struct export export;
    const struct signing_key *signing_key;
    struct receipt_subject subject;
};

static int sign(struct export *export, struct error *err)
{
    struct signing *signing = (struct signing *)export;
    signing->subject.lineage = export->lineage;
    signing->subject.workspace = export->workspace;
    return receipt_write(signing->signing_key, &signing->subject, &export->document, err);
}

void api_get_receipt(struct request *request)
{
    const struct gateway *gateway = request->gateway;
    struct gateway_session *session = api_find(request);
    if (!session)
        return;
    const struct record *record = &session->record;
    if (!session->resolved) {
        request_refuse(request, 409, "conflict",
                       "the profile \"%s\" is no longer served, so its receipts cannot be made",
                       record->profile);
        return;
    }
    struct signing *signing = xmalloc(sizeof *signing);
    *signing = (struct signing){
        .export = {"receipt", sign, .reads_workspace = true},
        .signing_key = gateway->signing_key,
        .subject = {.profile = session->resolved->profile,
                    .limits = record->limits,
                    .datasets = record_dataset_bits(record, session->resolved->profile),
                    .read_setting = environment_log_read,
                    .context = gateway->environments,
                    .tenant = record->tenant,
                    .session = record->name,
                    .abandoned = request_abandoned(request)},
    };
    export_start(&signing->export, request, session);
}
