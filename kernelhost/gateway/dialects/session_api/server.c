/* Routes about the server itself. */

#include "base/assets.h"
#include "base/version.h"
#include "kernelhost/gateway/dialects/session_api/api.h"
#include "kernelhost/profile/installation/packages.h"

/* Host paths and variables stay out: a tenant learns only what its own cells could. */
static json_t *describe(const struct request *request, const struct resolved_profile *resolved)
{
    const struct profile *profile = resolved->profile;
    const json_t *inventory = json_object_get(request->gateway->inventories, profile->name);
    AUTO(record_free) struct record record = record_for(profile, (struct uuid){0});
    struct error err;
    return json_pack("{ss sb ss ss sb so so sO sO}", "name", profile->name, "default",
                     registry_profile(request->gateway, request->token, NULL, &err) == resolved,
                     "display_name", resolved->display_name, "language", resolved->language,
                     "checkpoints", resolved->engine == ENGINE_PYTHON, "limits",
                     limits_describe(&record.limits), "datasets", names_describe(&record.datasets),
                     "packages", json_object_get(inventory, "packages"), "digest",
                     json_object_get(inventory, "digest"));
}

void api_list_profiles(struct request *request)
{
    const struct gateway *gateway = request->gateway;
    json_t *profiles = json_array();
    for (size_t i = 0; i < gateway->profile_count; i++)
        if (token_allows(request->token, gateway->profiles[i]->profile->name))
            json_array_append_new(profiles, describe(request, gateway->profiles[i]));
    request_reply_json(request, 200, json_pack("{so}", "profiles", profiles));
}

void api_get_profile(struct request *request)
{
    const struct gateway *gateway = request->gateway;
    const char *format = request_query(request, "format");
    struct error err;
    const struct resolved_profile *resolved =
        registry_profile(gateway, request->token, request->captures[0], &err);
    const char *name = resolved ? resolved->profile->name : NULL;
    if (!resolved)
        request_fail(request, &err);
    else if (!format)
        request_reply_json(request, 200, describe(request, resolved));
    else if (same(format, "cyclonedx"))
        request_reply_json(request, 200,
                           inventory_cyclonedx(json_object_get(gateway->inventories, name), name));
    else
        request_refuse(request, 400, "invalid_request", "the only other format is \"cyclonedx\"");
}

void api_get_openapi(struct request *request)
{
    const char *base = request->gateway->settings->base_path;
    struct error err;
    json_t *document =
        tree_parse(asset_get("kernelhost/gateway/dialects/session_api/openapi.json"), &err);
    json_object_set_new(json_object_get(document, "info"), "version",
                        json_string(KERNELHOST_VERSION));
    json_object_set_new(document, "servers", json_pack("[{ss}]", "url", base ? base : "/"));
    request_reply_json(request, 200, document);
}
