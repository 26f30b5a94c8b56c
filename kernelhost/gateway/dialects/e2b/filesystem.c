/*
 * Listing, making, moving and removing. Each is a fixed shell command run inside the jail, so it
 * reaches exactly what a cell can reach and the host follows none of its paths.
 */
#include <sys/stat.h>

#include "base/base64.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/json_view.h"
#include "kernelhost/gateway/dialects/e2b/e2b.h"

#define MAX_LISTING (4 * MIB)
#define MAX_SECONDS 30
#define EXIT_EXISTS 17

#define FORMAT " -printf '%y %s %m %Ts %M %p\\0'"
#define DESCRIBE(path) "find \"" path "\" -maxdepth 0" FORMAT

/* $1 is the path or source, $2 the destination and $3 the depth. */
static const struct operation {
    const char *name, *script;
    const char *key; /* of the answer's entry, or entries */
} OPERATIONS[] = {
    {"Stat", DESCRIBE("$1"), "entry"},
    {"ListDir", "find \"$1/\" -mindepth 1 -maxdepth \"$3\"" FORMAT, "entries"},
    {"MakeDir", "test -d \"$1\" && exit 17; mkdir -p \"$1\" && " DESCRIBE("$1"), "entry"},
    {"Move", "mkdir -p \"${2%/*}/\" && mv -T \"$1\" \"$2\" && " DESCRIBE("$2"), "entry"},
    {"Remove", "rm -rf \"$1\""},
};

struct file_command {
    struct request *request;
    const struct operation *operation;
    struct buffer listing, complaint;
    bool too_long;
};

static json_t *parse_entry(struct bytes line)
{
    struct bytes fields[5];
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        if (!bytes_split(&line, ' ', &fields[i]))
            return NULL;
    AUTO_FREE char *inner = bytes_dup(line), *path = path_outward(inner);
    const char *type = bytes_is(fields[0], "d") ? "FILE_TYPE_DIRECTORY" : "FILE_TYPE_FILE";
    long modified = strtol(fields[3].data, NULL, 10);
    return json_pack("{so so ss sI si so ss ss ss}", "name", tree_text(bytes_of(path_name(path))),
                     "path", tree_text(bytes_of(path)), "type", type, "size",
                     (json_int_t)strtoll(fields[1].data, NULL, 10), "mode",
                     (int)(strtol(fields[2].data, NULL, 8) & ALLPERMS), "permissions",
                     tree_text(fields[4]), "modifiedTime",
                     timestamp_of((double)MIN(MAX(modified, 0), UINT32_MAX)).text, "owner", "user",
                     "group", "user");
}

static json_t *make_answer(const struct file_command *job)
{
    const char *key = job->operation->key;
    AUTO_JSON json_t *entries = json_array();
    for (struct bytes rest = buffer_view(&job->listing), line; bytes_split(&rest, '\0', &line);)
        json_array_append_new(entries, parse_entry(line));
    if (!key)
        return json_object();
    return json_pack("{sO*}", key, same(key, "entries") ? entries : json_array_get(entries, 0));
}

static void conclude(const struct file_command *job, const struct message *reply)
{
    struct request *request = job->request;
    struct bytes complaint = bytes_trim(buffer_view(&job->complaint));
    double code = reply ? scan_number(message_field(reply, "exit_code"), -1) : -1;
    if (job->too_long)
        request_refuse(request, 400, "too_long", "The listing is too long; ask for less depth.");
    else if (code == 0)
        request_reply_json(request, 200, make_answer(job));
    else if (code == EXIT_EXISTS)
        request_refuse(request, 409, "exists", "That folder already exists.");
    else if (bytes_contain(complaint, "No such file"))
        request_refuse(request, 404, "not_found", "%.*s", BYTES_ARG(complaint));
    else if (complaint.size)
        request_refuse(request, 400, "bad_request", "%.*s", BYTES_ARG(complaint));
    else
        request_refuse(request, 500, "failed", "The sandbox could not run the operation.");
}

static bool hear(void *context, struct message *message)
{
    struct file_command *job = context;
    if (message && message_is(message, "guest_command_output")) {
        bool is_stderr = scan_equals(message_field(message, "name"), "stderr");
        AUTO_BUFFER struct buffer data = {0};
        scan_string(&data, message_field(message, "data"));
        job->too_long |= job->listing.size + data.size > MAX_LISTING;
        if (!job->too_long)
            base64_decode(is_stderr ? &job->complaint : &job->listing, buffer_view(&data));
        buffer_truncate(&job->complaint, KIB);
    }
    if (message && !message_is(message, "guest_command_reply"))
        return false;
    conclude(job, message);
    buffer_free(&job->listing);
    buffer_free(&job->complaint);
    free(job);
    return true;
}

static void start(struct request *request, struct gateway_session *sandbox,
                  const struct operation *operation, const json_t *body)
{
    const char *source = tree_string(body, "path", tree_string(body, "source", ""));
    if (!*source && same(operation->name, "Remove")) {
        request_refuse(request, 400, "bad_request", "Name the path to remove.");
        return;
    }
    AUTO_FREE char *path = path_inward(source);
    AUTO_FREE char *destination = path_inward(tree_string(body, "destination", ""));
    AUTO_FREE char *depth =
        xasprintf("%lld", MAX(json_integer_value(json_object_get(body, "depth")), 1));
    AUTO_MESSAGE struct message *command = command_message(
        json_pack("{s[sssssss] s{ss} si}", "argv", "/bin/sh", "-c", operation->script, "sh", path,
                  destination, depth, "env", "LC_ALL", "C", "timeout", MAX_SECONDS));
    struct error err;
    struct file_command *job = xmalloc(sizeof *job);
    *job = (struct file_command){.request = request, .operation = operation};
    if (session_send(sandbox, command, hear, job, &err) < 0) {
        free(job);
        request_fail(request, &err);
    }
}

void filesystem_call(struct request *request)
{
    for (size_t i = 0; i < COUNT_OF(OPERATIONS); i++) {
        if (same(request->captures[0], OPERATIONS[i].name)) {
            AUTO_JSON json_t *body = request_json(request);
            struct gateway_session *sandbox = body ? sandbox_of(request) : NULL;
            if (sandbox)
                start(request, sandbox, &OPERATIONS[i], body);
            return;
        }
    }
    refuse_unsupported(request);
}
