#include "base/json_tree.h"

#include "base/encoding.h"
#include "base/file.h"
#include "base/text.h"

json_t *tree_parse(struct bytes text, struct error *err)
{
    json_error_t problem;
    json_t *value = json_loadb(text.data ? text.data : "", text.size,
                               JSON_DECODE_ANY | JSON_ALLOW_NUL, &problem);
    if (!value)
        error_usage(err, "%s at line %d, column %d", problem.text, problem.line, problem.column);
    return value;
}

json_t *tree_load(int dir, const char *path, size_t limit, struct error *err)
{
    AUTO_BUFFER struct buffer text = {0};
    if (file_read(dir, path, limit, &text, err) < 0)
        return NULL;
    json_t *value = NULL;
    if (encoding_to_utf8(&text, NULL, err) == 0)
        value = tree_parse(buffer_view(&text), err);
    if (!value)
        error_wrap(err, "%s is not valid JSON", path);
    return value;
}

static int collect(const char *data, size_t size, void *out)
{
    buffer_add(out, data, size);
    return 0;
}

void tree_dump(struct buffer *out, const json_t *value)
{
    json_dump_callback(value, collect, out,
                       JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
}

json_t *tree_text(struct bytes text)
{
    AUTO_BUFFER struct buffer repaired = {0};
    utf8_repair(&repaired, text);
    return json_stringn_nocheck(repaired.data, repaired.size);
}

const char *tree_string(const json_t *object, const char *key, const char *fallback)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : fallback;
}
