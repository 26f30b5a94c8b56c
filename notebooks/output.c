#include "notebooks/output.h"

#include <limits.h>

#include "base/text.h"
#include "notebooks/json_object.h"

/* A stream's text comes last, so that more can be put on its end. */
#define STREAM_START(name) "{\"name\":\"" name "\",\"output_type\":\"stream\",\"text\":\""
#define STREAM_END "\"}"

struct output *outputs_add(struct outputs *outputs, struct bytes json)
{
    struct output *output = APPEND(outputs->items, outputs->count);
    buffer_reserve(&output->json, json.size);
    utf8_repair(&output->json, json);
    outputs->size += sizeof *output + output->json.size;
    return output;
}

void outputs_clear(struct outputs *outputs)
{
    for (size_t i = 0; i < outputs->count; i++)
        buffer_free(&outputs->items[i].json);
    free(outputs->items);
    *outputs = (struct outputs){0};
}

static struct output *add_to_stream(struct outputs *outputs, struct bytes content)
{
    const char *start = scan_equals(scan_get(content, "name"), "stderr") ? STREAM_START("stderr")
                                                                         : STREAM_START("stdout");
    struct bytes text = typed_or(scan_get(content, "text"), SCAN_STRING, "\"\"");
    struct output *last = outputs->count ? &outputs->items[outputs->count - 1] : NULL;
    if (last && last->open && bytes_start_with(buffer_view(&last->json), start)) {
        buffer_truncate(&last->json, last->json.size - strlen(STREAM_END));
    } else {
        last = outputs_add(outputs, bytes_of(start));
        last->open = true;
    }
    size_t before = last->json.size;
    utf8_repair(&last->json, (struct bytes){text.data + 1, text.size - 2});
    outputs->size += last->json.size - before;
    buffer_add_text(&last->json, STREAM_END);
    return last;
}

static bool is_list_of_strings(struct bytes value)
{
    for (struct bytes rest = value, item; scan_next_item(&rest, &item);)
        if (scan_type(item) != SCAN_STRING)
            return false;
    return scan_type(value) == SCAN_ARRAY;
}

/* Whether a MIME type, in its quotes, holds any JSON and not a multiline string. */
static bool mime_is_json(struct bytes key)
{
    const struct bytes suffix = BYTES("+json\"");
    return bytes_is(key, "\"application/json\"") ||
           (bytes_start_with(key, "\"application/") &&
            bytes_equal(bytes_after(key, key.size - suffix.size), suffix));
}

/* Python writes NaN where it likes, and no browser could then open the notebook. */
static struct bytes strict(struct buffer *scratch, struct bytes value)
{
    if (scan_type(value) == SCAN_STRING)
        return value;
    buffer_truncate(scratch, 0);
    scan_add_strict(scratch, value, false);
    return buffer_view(scratch);
}

static void build_display(struct buffer *json, struct bytes type, struct bytes content,
                          struct bytes count)
{
    AUTO_BUFFER struct buffer data = {0}, scratch = {0};
    struct bytes rest = scan_get(content, "data");
    for (struct bytes key, value; scan_next_member(&rest, &key, &value);)
        if (scan_type(value) == SCAN_STRING || mime_is_json(key) || is_list_of_strings(value))
            object_add_spelled(&data, key, strict(&scratch, value));
    object_add(json, "data", object_view(&data));
    if (bytes_is(type, "execute_result")) {
        double number = scan_number(count, -1);
        AUTO_FREE char *whole =
            number >= 0 && number <= INT_MAX ? xasprintf("%d", (int)number) : xstrdup("null");
        object_add(json, "execution_count", bytes_of(whole));
    }
    object_add(json, "metadata",
               strict(&scratch, typed_or(scan_get(content, "metadata"), SCAN_OBJECT, "{}")));
    object_add_text(json, "output_type", type);
}

static void build_error(struct buffer *json, struct bytes content)
{
    struct bytes traceback = scan_get(content, "traceback");
    object_add(json, "ename", typed_or(scan_get(content, "ename"), SCAN_STRING, "\"Error\""));
    object_add(json, "evalue", typed_or(scan_get(content, "evalue"), SCAN_STRING, "\"\""));
    object_add_text(json, "output_type", BYTES("error"));
    object_add(json, "traceback", is_list_of_strings(traceback) ? traceback : BYTES("[]"));
}

struct output *outputs_add_content(struct outputs *outputs, struct bytes type, struct bytes content)
{
    if (bytes_is(type, "stream"))
        return add_to_stream(outputs, content);
    AUTO_BUFFER struct buffer json = {0};
    if (bytes_is(type, "error"))
        build_error(&json, content);
    else
        build_display(&json, type, content, scan_get(content, "execution_count"));
    return outputs_add(outputs, buffer_view(&json));
}

void output_update(struct output *output, struct bytes content)
{
    AUTO_BUFFER struct buffer json = {0};
    const char *type = output_is(output, "execute_result") ? "execute_result" : "display_data";
    build_display(&json, bytes_of(type), content, output_field(output, "execution_count"));
    buffer_free(&output->json);
    utf8_repair(&output->json, buffer_view(&json));
}

void outputs_add_stream(struct outputs *outputs, const char *name, struct bytes text)
{
    AUTO_BUFFER struct buffer content = {0};
    object_add_text(&content, "name", bytes_of(name));
    object_add_text(&content, "text", text);
    add_to_stream(outputs, buffer_view(&content));
}

void outputs_add_error(struct outputs *outputs, const char *ename, struct bytes evalue)
{
    /* Front ends show the traceback alone. */
    AUTO_FREE char *line = xasprintf("%s: %.*s", ename, BYTES_ARG(evalue));
    AUTO_BUFFER struct buffer traceback = {0}, content = {0};
    buffer_add_char(&traceback, '[');
    scan_quote(&traceback, bytes_of(line));
    buffer_add_char(&traceback, ']');
    object_add_text(&content, "ename", bytes_of(ename));
    object_add_text(&content, "evalue", evalue);
    object_add(&content, "traceback", buffer_view(&traceback));
    outputs_add_content(outputs, BYTES("error"), buffer_view(&content));
}

struct bytes output_field(const struct output *output, const char *key)
{
    return scan_get(buffer_view(&output->json), key);
}

bool output_is(const struct output *output, const char *type)
{
    return scan_equals(output_field(output, "output_type"), type);
}

bool multiline_text(struct buffer *out, struct bytes value)
{
    if (scan_type(value) != SCAN_ARRAY)
        return scan_string(out, value);
    for (struct bytes line; scan_next_item(&value, &line);)
        if (!scan_string(out, line))
            return false;
    return true;
}

void traceback_text(struct buffer *out, struct bytes traceback)
{
    for (struct bytes entry; scan_next_item(&traceback, &entry);) {
        scan_string(out, entry);
        buffer_add_char(out, '\n');
    }
}
