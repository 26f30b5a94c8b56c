/*
 * Jupyter's sessions. Each ties a document's path to a kernel, and is kept in a note of that
 * kernel's session. A running session that has a name and no document is shown as one under its own
 * id, so that an editor offers it to the user.
 *
 * A kernel goes with its last document only if it has no name: closing a notebook must not erase a
 * conversation's files.
 */
#include "kernelhost/gateway/dialects/jupyter/jupyter.h"

#define NOTE "documents" /* {id: {path, name, type}} */

static const char *const FIELDS[] = {"path", "name", "type"};

struct document {
    struct gateway_session *session;
    struct uuid id;
    json_t *fields;
};

static void document_free(struct document *document)
{
    json_decref(document->fields);
}

#define AUTO_DOCUMENT AUTO(document_free)

static json_t *stored(const struct gateway_session *session)
{
    return json_object_get(session->record.notes, NOTE);
}

bool documents_exist(const struct gateway_session *session)
{
    return json_object_size(stored(session)) > 0;
}

/* A new reference, or NULL for none. */
static json_t *documents_of(const struct gateway_session *session)
{
    if (documents_exist(session) || !session_has_name(session) || !kernel_listed(session))
        return json_incref(stored(session));
    return json_pack("{s{ss ss ss}}", session->record.id.text, "path", session->record.name, "name",
                     session->record.name, "type", "notebook");
}

/* By id, or without one by path among those that a client made. */
static bool search(struct request *request, const char *id, const char *path,
                   struct document *found)
{
    for (struct gateway_session *each = NULL;
         (each = registry_next(request->gateway, request->token, each));) {
        AUTO_JSON json_t *documents = id ? documents_of(each) : json_incref(stored(each));
        const char *key;
        json_t *fields;
        json_object_foreach (documents, key, fields) {
            if (uuid_valid(key) &&
                (id ? same(key, id) : same(tree_string(fields, "path", ""), path))) {
                *found = (struct document){.session = each, .fields = json_copy(fields)};
                memcpy(found->id.text, key, sizeof found->id.text);
                return true;
            }
        }
    }
    return false;
}

static bool find(struct request *request, struct document *found)
{
    if (search(request, request->captures[0], NULL, found))
        return true;
    request_refuse(request, 404, "not_found", "There is no session %.128s.", request->captures[0]);
    return false;
}

static json_t *model(const struct request *request, const struct gateway_session *session,
                     const char *id, json_t *fields)
{
    json_t *result = json_pack("{ss so}", "id", id, "kernel", kernel_model(request, session));
    json_object_update(result, fields);
    return result;
}

static void reply(struct request *request, unsigned status, const struct document *document)
{
    request_reply_json(request, status,
                       model(request, document->session, document->id.text, document->fields));
}

/* NULL fields remove the document. */
static int store(struct gateway_session *session, const char *id, json_t *fields, struct error *err)
{
    json_t *documents = stored(session) ? json_copy(stored(session)) : json_object();
    if (fields)
        json_object_set(documents, id, fields);
    else
        json_object_del(documents, id);
    return session_note(session, NOTE, documents, err);
}

static bool abandoned(const struct gateway_session *session)
{
    return !session_has_name(session) && !documents_exist(session);
}

static struct gateway_session *choose_kernel(struct request *request, const json_t *wanted)
{
    const char *id = tree_string(wanted, "id", "");
    return *id ? kernel_find(request, id) : kernel_start(request, wanted);
}

/* Takes the body's fields, ties the document to `kernel` and finishes the request. */
static void settle(struct request *request, unsigned status, struct document *document,
                   const json_t *body, struct gateway_session *kernel)
{
    for (size_t i = 0; i < COUNT_OF(FIELDS); i++)
        if (json_is_string(json_object_get(body, FIELDS[i])))
            json_object_set(document->fields, FIELDS[i], json_object_get(body, FIELDS[i]));

    struct error err;
    struct gateway_session *old = document->session == kernel ? NULL : document->session;
    if (store(kernel, document->id.text, document->fields, &err) < 0 ||
        (old && store(old, document->id.text, NULL, &err) < 0)) {
        request_fail(request, &err);
        return;
    }
    if (old && abandoned(old))
        registry_delete(old, request->token, NULL, NULL);
    document->session = kernel;
    reply(request, status, document);
}

void documents_list(struct request *request)
{
    json_t *models = json_array();
    for (struct gateway_session *each = NULL;
         (each = registry_next(request->gateway, request->token, each));) {
        AUTO_JSON json_t *documents = documents_of(each);
        const char *id;
        json_t *fields;
        json_object_foreach (documents, id, fields)
            json_array_append_new(models, model(request, each, id, fields));
    }
    request_reply_json(request, 200, models);
}

void documents_create(struct request *request)
{
    AUTO_JSON json_t *body = request_json(request);
    if (!body)
        return;
    AUTO_DOCUMENT struct document document = {0};
    const char *path = tree_string(body, "path", NULL);
    if (!path) {
        request_refuse(request, 400, "bad_request", "A session needs a \"path\".");
    } else if (search(request, NULL, path, &document)) {
        reply(request, 201, &document);
    } else {
        document.id = gateway_new_id(request->gateway);
        document.fields = json_pack("{ss ss}", "name", "", "type", "notebook");
        struct gateway_session *kernel = choose_kernel(request, json_object_get(body, "kernel"));
        if (kernel)
            settle(request, 201, &document, body, kernel);
    }
}

void documents_get(struct request *request)
{
    AUTO_DOCUMENT struct document document = {0};
    if (find(request, &document))
        reply(request, 200, &document);
}

void documents_update(struct request *request)
{
    AUTO_DOCUMENT struct document document = {0};
    AUTO_JSON json_t *body = request_json(request);
    if (!body || !find(request, &document))
        return;
    const json_t *wanted = json_object_get(body, "kernel");
    struct gateway_session *kernel =
        json_is_object(wanted) ? choose_kernel(request, wanted) : document.session;
    if (kernel)
        settle(request, 200, &document, body, kernel);
}

void documents_delete(struct request *request)
{
    AUTO_DOCUMENT struct document document = {0};
    struct error err;
    if (!find(request, &document))
        return;
    if (!documents_exist(document.session))
        session_stop(document.session);
    if (store(document.session, document.id.text, NULL, &err) < 0)
        request_fail(request, &err);
    else if (abandoned(document.session))
        kernel_delete(request, document.session);
    else
        request_reply_empty(request, 204);
}
