#include "kernelhost/receipts/controls.h"

static void set_text(json_t *controls, const char *key, const char *text)
{
    if (text)
        json_object_set_new(controls, key, tree_text(bytes_of(text)));
}

static void set_limit(json_t *controls, const char *key, double limit)
{
    AUTO_FREE char *text = xasprintf("%.15g", limit);
    set_text(controls, key, limit > 0 ? text : "none");
}

/* Each item is cut at the first of `ends`. */
static void set_list(json_t *controls, const char *key, const struct strings *list,
                     const char *ends)
{
    json_t *items = json_array();
    for (size_t i = 0; i < list->count; i++)
        json_array_append_new(
            items, tree_text((struct bytes){list->items[i], strcspn(list->items[i], ends)}));
    json_object_set_new(controls, key, items);
}

json_t *controls_describe(const struct profile *profile)
{
    json_t *controls = json_pack("{sb}", "rescue", profile->rescue);
    set_text(controls, "kernel", profile->kernel);
    set_limit(controls, "max-failures", (double)profile->max_failures);
    set_list(controls, "env", &profile->env, "");
    set_list(controls, "secret", &profile->secrets, "=");
    set_list(controls, "allow-host", &profile->allowed_hosts, "");
    set_list(controls, "deny-import", &profile->denied_imports, "");
    set_list(controls, "export", &profile->exports, "");
    set_text(controls, "wheels", profile->wheels);
    set_text(controls, "policy", profile->policy);
    set_text(controls, "pin", profile->pin);
    set_text(controls, "home", profile->home);
    set_text(controls, "prepare", profile->prepare);
    set_text(controls, "tenant-folder", profile->tenant_folder);
    if (profile->allowed_tcp.count)
        set_list(controls, "allow-tcp", &profile->allowed_tcp, "");
    if (profile->mounts.count)
        set_list(controls, "mount", &profile->mounts, "");
    if (profile->my_settings)
        json_object_set_new(controls, "my-settings", json_true());
    if (profile->seeded)
        json_object_set_new(controls, "seed", json_integer((json_int_t)profile->seed));
    return controls;
}

void controls_add_limits(json_t *controls, const struct limits *limits)
{
    AUTO_JSON json_t *described = limits_describe(limits);
    const char *name;
    json_t *value;
    json_object_foreach (described, name, value) {
        AUTO_FREE char *option = xstrdup(name);
        for (char *at = option; (at = strchr(at, '_'));)
            *at = '-';
        set_limit(controls, option, json_number_value(value));
    }
}
