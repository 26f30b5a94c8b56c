/* Profiles as kernelspecs. */
#include "kernelhost/gateway/dialects/jupyter/jupyter.h"

#define USUAL_NAME "python3" /* that notebooks and chat products ask for */

static const struct resolved_profile *profile_named(const struct request *request, const char *name)
{
    struct error unknown;
    return registry_profile(request->gateway, request->token, name, &unknown);
}

const char *kernelspec_name(const struct request *request, const struct resolved_profile *resolved)
{
    return resolved == profile_named(request, USUAL_NAME) ? USUAL_NAME : resolved->profile->name;
}

static json_t *spec_model(const struct resolved_profile *resolved, const char *name)
{
    struct error ignored;
    json_t *metadata = tree_parse(bytes_of(resolved->spec_metadata), &ignored);
    AUTO_FREE char *label =
        xasprintf("%s (%s)", resolved->display_name, same(name, USUAL_NAME) ? "kernelhost" : name);
    return json_pack("{ss s{} s{s[] s{} so ss ss so}}", "name", name, "resources", "spec", "argv",
                     "env", "display_name", tree_text(bytes_of(label)), "language",
                     resolved->language, "interrupt_mode", "message", "metadata",
                     metadata ? metadata : json_object());
}

static void reply_spec(struct request *request, const char *name)
{
    struct error err;
    const struct resolved_profile *resolved =
        registry_profile(request->gateway, request->token, name, &err);
    if (resolved)
        request_reply_json(request, 200, spec_model(resolved, name));
    else
        request_fail(request, &err);
}

void kernelspecs_get(struct request *request)
{
    reply_spec(request, request->captures[0]);
}

void kernelspecs_list(struct request *request)
{
    /* With KERNEL_USERNAME set, the gateway client asks for one spec as "?user=USER/NAME". */
    const char *user = request_query(request, "user");
    if (user && strchr(user, '/')) {
        reply_spec(request, strrchr(user, '/') + 1);
        return;
    }
    json_t *specs = json_object();
    const struct resolved_profile *usual = profile_named(request, USUAL_NAME);
    if (usual)
        json_object_set_new(specs, USUAL_NAME, spec_model(usual, USUAL_NAME));
    for (size_t i = 0; i < request->gateway->profile_count; i++) {
        const struct resolved_profile *resolved = request->gateway->profiles[i];
        const char *name = resolved->profile->name;
        /* A server with no configuration shows one kernel, not the same one twice. */
        if (token_allows(request->token, name) && !(resolved == usual && same(name, "default")))
            json_object_set_new(specs, name, spec_model(resolved, name));
    }
    const struct resolved_profile *first = profile_named(request, NULL);
    request_reply_json(request, 200,
                       json_pack("{ss so}", "default", first ? kernelspec_name(request, first) : "",
                                 "kernelspecs", specs));
}
