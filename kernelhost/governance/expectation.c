#include "kernelhost/governance/expectation.h"

#include "base/json_schema.h"
#include "base/json_tree.h"
#include "base/json_view.h"

/* The value is judged as the client will get it, where a NaN is null. */
static int match_all(struct bytes schemas, struct bytes value, struct error *err)
{
    if (!value.data)
        return error_set(err, "the kernel gave no value to check");
    AUTO_BUFFER struct buffer strict = {0};
    scan_add_strict(&strict, value, false);
    for (struct bytes schema; scan_next_item(&schemas, &schema);)
        if (schema_check(schema, err) < 0 || schema_match(schema, buffer_view(&strict), err) < 0)
            return -1;
    return 0;
}

struct message *expectation_judge(const struct message *request, const struct message *reply)
{
    struct bytes schemas = message_extra(request, "expect");
    struct error err;
    if (scan_type(schemas) != SCAN_ARRAY || !scan_equals(message_field(reply, "status"), "ok") ||
        match_all(schemas, message_field(reply, "value"), &err) == 0)
        return NULL;
    AUTO_FREE char *line = xasprintf(UNEXPECTED_VALUE ": %s", err.text);
    double count = scan_number(message_field(reply, "execution_count"), 0);
    AUTO_JSON json_t *failure =
        json_pack("{ss ss so s[o] sI}", "status", "error", "ename", UNEXPECTED_VALUE, "evalue",
                  tree_text(bytes_of(err.text)), "traceback", tree_text(bytes_of(line)),
                  "execution_count", (json_int_t)(count > 0 && count < INT32_MAX ? count : 0));
    AUTO_BUFFER struct buffer content = {0};
    tree_dump(&content, failure);
    return message_with(reply, PART_CONTENT, buffer_view(&content));
}
