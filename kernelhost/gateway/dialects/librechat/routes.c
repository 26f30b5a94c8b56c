#include "kernelhost/gateway/dialects/librechat/librechat.h"

#define BASE "/librechat"

static const struct route ROUTES[] = {
    {"POST", BASE "/exec", librechat_exec},
    {"POST", BASE "/upload", librechat_upload, ROUTE_STREAM_BODY},
    {"POST", BASE "/upload/batch", librechat_upload, ROUTE_STREAM_BODY},
    {"GET", BASE "/download/:storage/:file", librechat_download},
    {"GET", BASE "/sessions/:storage/objects/:file", librechat_describe},
    {"GET", BASE "/files/:storage", librechat_list},
    {"DELETE", BASE "/files/:storage/:file", librechat_delete},
    {0},
};

static json_t *explain(UNUSED const struct request *request, const struct refusal *refusal)
{
    json_t *message = tree_text(bytes_of(refusal->message));
    return refusal->status == 429 ? json_pack("{ss so si}", "error", "rate_limited", "message",
                                              message, "retry_after_seconds", 1)
                                  : json_pack("{so}", "error", message);
}

static const struct dialect LIBRECHAT_DIALECT = {
    .name = "librechat",
    .routes = ROUTES,
    .authenticate = librechat_authenticate,
    .explain = explain,
};
REGISTER_DIALECT(LIBRECHAT_DIALECT);
