/* The tools as a model is told of them, and the check that holds it to that. */
#include "base/assets.h"
#include "base/units.h"
#include "kernelhost/gateway/dialects/mcp/call.h"
#include "kernelhost/gateway/sessions/prepared.h"

#define RUNNING_TOOLS 2 /* the first in tools.json, which can reach the profile's hosts */

/* Of more than a few packages, a model is told only of those it would reach for. */
#define FEW_PACKAGES 20
static const char MAIN_PACKAGES[] =
    " altair beautifulsoup4 data.table dplyr duckdb geopandas ggplot2 jax lightgbm matplotlib "
    "networkx nltk numpy opencv-python openpyxl pandas pillow plotly polars pyarrow pypdf "
    "python-docx python-pptx readr scikit-image scikit-learn scipy seaborn spacy sqlalchemy "
    "statsmodels sympy tensorflow tidyr torch transformers xarray xgboost ";

static json_t *schema_part(const json_t *tool, const char *key)
{
    return json_object_get(json_object_get(tool, "inputSchema"), key);
}

json_t *catalog_load(void)
{
    struct error err;
    json_t *tools = tree_parse(asset_get("kernelhost/gateway/dialects/mcp/tools.json"), &err),
           *tool;
    size_t i;
    json_array_foreach (tools, i, tool) {
        json_object_set_new(json_object_get(tool, "inputSchema"), "additionalProperties",
                            json_false());
        json_object_set_new(schema_part(tool, "properties"), "session",
                            json_pack("{ss ss}", "type", "string", "description",
                                      "The session named at the end of an earlier result. Pass it "
                                      "to go on with the same variables and files."));
    }
    return tools;
}

static void describe_limits(struct buffer *text, const struct profile *profile)
{
    if (profile->timeout)
        buffer_printf(text, "\nA call may take %s.", duration_text(profile->timeout).text);
    if (profile->quota.memory)
        buffer_printf(text, "\nMemory is limited to %s.", size_text(profile->quota.memory).text);
    if (profile->quota.disk)
        buffer_printf(text, "\nFiles are limited to %s in all.",
                      size_text(profile->quota.disk).text);
    AUTO_FREE char *hosts = strings_join(&profile->allowed_hosts, ", ");
    if (*hosts)
        buffer_printf(text, "\nThe network reaches only: %s.", hosts);
    else
        buffer_add_text(text, "\nThere is no network, so packages cannot be installed.");
}

/* Conda and Python may each list a package. Python's entry is later, and has the plain version. */
static void describe_packages(struct buffer *text, json_t *packages)
{
    AUTO_JSON json_t *versions = json_object();
    size_t i;
    json_t *value;
    json_array_foreach (packages, i, value) {
        const char *name = tree_string(value, "name", "");
        AUTO_FREE char *word = xasprintf(" %s ", name);
        if (json_array_size(packages) <= FEW_PACKAGES || strcasestr(MAIN_PACKAGES, word))
            json_object_set(versions, name, json_object_get(value, "version"));
    }
    const char *key, *before = "\nInstalled packages include ";
    json_object_foreach (versions, key, value) {
        buffer_printf(text, "%s%s %s", before, key, tree_string(versions, key, ""));
        before = ", ";
    }
    buffer_add_text(text, json_object_size(versions) ? "." : "");
}

static void describe_variables(struct buffer *text, const json_t *variables)
{
    size_t i;
    const json_t *each;
    json_array_foreach (variables, i, each)
        buffer_printf(text, "%s\n- %s (%s) %s", i ? "" : "\nThese variables are already defined:",
                      tree_string(each, "name", ""), tree_string(each, "type", ""),
                      tree_string(each, "summary", ""));
}

static void describe_profile(struct buffer *text, const struct gateway *gateway,
                             const struct resolved_profile *resolved)
{
    const struct profile *profile = resolved->profile;
    buffer_printf(text, "\n\nThe language is %s. The working directory is " SERVER_WORKSPACE ".",
                  resolved->language);
    for (size_t i = 0; i < profile->dataset_count; i++)
        buffer_printf(text, "%s/data/%s%s",
                      i ? ", " : "\nRead-only datasets: ", profile->datasets[i].name,
                      i + 1 == profile->dataset_count ? "." : "");
    describe_variables(text, prepared_variables(gateway, resolved));
    describe_packages(
        text, json_object_get(json_object_get(gateway->inventories, profile->name), "packages"));
    describe_limits(text, profile);
}

void catalog_list(struct mcp_call *call)
{
    struct error err;
    const struct resolved_profile *resolved =
        registry_profile(call->gateway, call->caller.token, NULL, &err);
    if (!resolved) {
        call_fail(call, RPC_REFUSED, "%s", err.text);
        return;
    }
    json_t *tools = json_deep_copy(call->catalog), *execute = json_array_get(tools, 0);
    AUTO_BUFFER struct buffer text = {0};
    buffer_add_text(&text, tree_string(execute, "description", ""));
    describe_profile(&text, call->gateway, resolved);
    json_object_set_new(execute, "description", tree_text(buffer_view(&text)));
    for (size_t i = 0; i < RUNNING_TOOLS; i++)
        json_object_set_new(json_object_get(json_array_get(tools, i), "annotations"),
                            "openWorldHint", json_boolean(resolved->profile->allowed_hosts.count));
    size_t i;
    json_t *tool;
    json_array_foreach (call->caller.pinned ? tools : NULL, i, tool)
        json_object_del(schema_part(tool, "properties"), "session");
    if (call->caller.pinned)
        json_array_remove(tools,
                          json_array_size(tools) - 1); /* branch, whose copy it could not use */
    call_succeed(call, json_pack("{so}", "tools", tools));
}

static int check_value(const char *key, const json_t *value, const json_t *schema,
                       struct error *err)
{
    const char *type = tree_string(schema, "type", "");
    if (same(type, "boolean"))
        return json_is_boolean(value) ? 0 : error_usage(err, "\"%s\" must be true or false", key);
    if (same(type, "object"))
        return json_is_object(value) ? 0 : error_usage(err, "\"%s\" must be an object", key);
    if (same(type, "number"))
        return json_number_value(value) > 0
                   ? 0
                   : error_usage(err, "\"%s\" must be a number above 0", key);
    if (!json_is_string(value))
        return error_usage(err, "\"%s\" must be a string", key);
    const json_t *choices = json_object_get(schema, "enum"), *choice;
    size_t i;
    json_array_foreach (choices, i, choice)
        if (json_equal(choice, value))
            return 0;
    AUTO_BUFFER struct buffer listed = {0};
    if (choices)
        tree_dump(&listed, choices);
    return choices ? error_usage(err, "\"%s\" must be one of %s", key, listed.data) : 0;
}

int catalog_check(const json_t *tool, json_t *arguments, struct error *err)
{
    const char *key;
    json_t *value;
    void *next;
    json_object_foreach_safe (arguments, next, key, value) {
        const json_t *schema = json_object_get(schema_part(tool, "properties"), key);
        if (!schema)
            return error_usage(err, "this tool takes no \"%.64s\"", key);
        /* Models fill in what they mean to leave out. */
        if (json_is_null(value) || (same(key, "session") && !*tree_string(arguments, key, "?")))
            json_object_del(arguments, key);
        else if (check_value(key, value, schema, err) < 0)
            return -1;
    }
    size_t i;
    json_array_foreach (schema_part(tool, "required"), i, value)
        if (!json_object_get(arguments, json_string_value(value)))
            return error_usage(err, "\"%s\" is required", json_string_value(value));
    return 0;
}
