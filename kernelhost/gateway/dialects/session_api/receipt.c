#include "kernelhost/receipts/receipt.h"
#include "base/file.h"
#include "kernelhost/gateway/dialects/session_api/api.h"
#include "kernelhost/gateway/thread_pool.h"
#include "kernelhost/privileged/launcher.h"
#include "kernelhost/state/audit.h"

struct signing {
    struct request *request;
    struct gateway_session *session; /* keeps the names in `subject` alive */
    const struct signing_key *signing_key;
    struct profile profile; /* a shallow copy with the session's own limits */
    uint64_t datasets;
    json_t *inventory; /* a copy, since even reading a tree marks it */
    struct receipt_subject subject;
    struct buffer document;
    bool failed;
    struct error err;
};

static void sign(void *job)
{
    struct signing *signing = job;
    struct error *err = &signing->err;
    AUTO_JSON json_t *datasets =
        receipt_datasets(signing->signing_key, &signing->profile, signing->datasets, err);
    signing->subject.datasets = datasets;
    signing->failed = !datasets || receipt_write(signing->signing_key, &signing->subject,
                                                 &signing->document, err) < 0;
}

static void on_signed(void *job)
{
    AUTO_FREE struct signing *signing = job;
    struct request *request = signing->request;
    if (signing->failed) {
        request_fail(request, &signing->err);
    } else {
        audit_write(request->gateway->audit, "receipt", request->token, &signing->session->record,
                    NULL);
        request_reply(request, 200, "application/json", buffer_view(&signing->document));
    }
    close_fd(&signing->subject.journal);
    close_fd(&signing->subject.workspace);
    json_decref(signing->inventory);
    buffer_free(&signing->document);
    session_release(&signing->session);
}

static struct profile profile_of(const struct gateway_session *session)
{
    const struct limits *limits = &session->record.limits;
    struct profile profile = *session->resolved->profile;
    profile.quota = limits->quota;
    profile.max_output = limits->max_output;
    profile.timeout = limits->timeout;
    profile.idle_timeout = limits->idle_timeout;
    profile.lifetime = limits->lifetime;
    return profile;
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
        .request = request,
        .session = session_retain(session),
        .signing_key = gateway->signing_key,
        .profile = profile_of(session),
        .datasets = record_dataset_bits(record, session->resolved->profile),
        .inventory = json_deep_copy(json_object_get(gateway->inventories, record->profile)),
    };
    signing->subject = (struct receipt_subject){
        .profile = &signing->profile,
        .inventory = signing->inventory,
        .journal = session_open_file(session, SESSION_JOURNAL, O_RDONLY, &signing->err),
        .workspace =
            session_open_file(session, SESSION_WORKSPACE, O_RDONLY | O_DIRECTORY, &signing->err),
        .tenant = record->tenant,
        .session = record->name,
    };
    signing->failed = signing->subject.journal < 0 || signing->subject.workspace < 0;
    if (signing->failed)
        on_signed(signing);
    else
        thread_pool_run(gateway->workers, sign, on_signed, signing);
}
