/* Listing, making, moving and removing, anywhere in the jail. */
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "kernelhost/gateway/dialects/e2b/e2b.h"

#define FORMAT " -printf '%Y %s %m %Ts %M %p\\0%l\\0'"
#define DESCRIBE(path) "find \"" path "\" -maxdepth 0" FORMAT

/* $1 is the path or source, $2 the destination and $3 the depth. */
static const struct operation {
    const char *name, *script;
    const char *key; /* of the answer's entry, or entries */
} OPERATIONS[] = {
    {"Stat", "test -e \"$1\" || test -L \"$1\" || " SCRIPT_ABSENT "; " DESCRIBE("$1"), "entry"},
    {"ListDir", "find \"${1%/}/\" -mindepth 1 -maxdepth \"$3\"" FORMAT, "entries"},
    {"MakeDir", "test -d \"$1\" && " SCRIPT_EXISTS "; mkdir -p \"$1\" && " DESCRIBE("$1"), "entry"},
    {"Move", "mkdir -p \"${2%/*}/\" && mv -T \"$1\" \"$2\" && " DESCRIBE("$2"), "entry"},
    {"Remove", "rm -rf \"$1\""},
};

struct file_command {
    struct request *request;
    struct gateway_session *sandbox; /* which outlives its calls */
    const struct operation *operation;
    char *asked;
};

static json_t *link_target(const char *path, struct bytes link)
{
    AUTO_FREE char *folder = path_parent(path);
    AUTO_FREE char *target = bytes_start_with(link, "/")
                                 ? bytes_dup(link)
                                 : xasprintf("%s/%.*s", folder, BYTES_ARG(link));
    return link.size ? tree_text(bytes_of(target)) : NULL;
}

static json_t *parse_entry(struct bytes line, struct bytes link, const char *asked)
{
    struct bytes fields[5];
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        if (!bytes_split(&line, ' ', &fields[i]))
            return NULL;
    AUTO_FREE char *inner = bytes_dup(line), *path = path_outward(inner, asked);
    const char *type = bytes_is(fields[0], "d") ? "FILE_TYPE_DIRECTORY" : "FILE_TYPE_FILE";
    long modified = strtol(fields[3].data, NULL, 10);
    return json_pack("{so so ss sI si so ss ss ss so*}", "name",
                     tree_text(bytes_of(path_name(path))), "path", tree_text(bytes_of(path)),
                     "type", type, "size", (json_int_t)strtoll(fields[1].data, NULL, 10), "mode",
                     (int)(strtol(fields[2].data, NULL, 8) & ALLPERMS), "permissions",
                     tree_text(fields[4]), "modifiedTime",
                     timestamp_of((double)MIN(MAX(modified, 0), UINT32_MAX)).text, "owner", "user",
                     "group", "user", "symlinkTarget", link_target(path, link));
}

/* By name, with each folder's entries straight after it. */
static int in_walking_order(const void *first, const void *second)
{
    const char *a = tree_string(*(json_t *const *)first, "path", "");
    const char *b = tree_string(*(json_t *const *)second, "path", "");
    while (*a && *a == *b)
        a++, b++;
    return (*a == '/' ? 1 : (unsigned char)*a) - (*b == '/' ? 1 : (unsigned char)*b);
}

static json_t *parse_listing(struct bytes listing, const char *asked)
{
    AUTO_FREE json_t **found = NULL;
    size_t count = 0;
    for (struct bytes line, link;
         bytes_split(&listing, '\0', &line) && bytes_split(&listing, '\0', &link);)
        *APPEND(found, count) = parse_entry(line, link, asked);
    if (count)
        qsort(found, count, sizeof(json_t *), in_walking_order);
    json_t *entries = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(entries, found[i]);
    return entries;
}

static void on_done(void *context, struct bytes listing, const struct error *err)
{
    AUTO_FREE struct file_command *job = context;
    AUTO_FREE char *asked = job->asked;
    const char *key = job->operation->key;
    AUTO_JSON json_t *entries = err ? NULL : parse_listing(listing, asked);
    if (err)
        request_fail(job->request, err);
    else if (!key)
        request_reply_json(job->request, 200, json_object());
    else
        reply_with_metadata(
            job->request, job->sandbox,
            json_pack("{sO*}", key, same(key, "entries") ? entries : json_array_get(entries, 0)),
            entries, NULL);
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
    struct file_command *job = xmalloc(sizeof *job);
    *job = (struct file_command){request, sandbox, operation,
                                 xstrdup(tree_string(body, "destination", source))};
    script_run(sandbox, operation->script, json_pack("[sss]", path, destination, depth), on_done,
               job);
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
