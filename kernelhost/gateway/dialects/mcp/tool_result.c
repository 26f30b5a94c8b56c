/* A cell's or a command's result as text and images for a model. */
#include "base/base64.h"
#include "base/json_view.h"
#include "base/units.h"
#include "kernelhost/gateway/dialects/mcp/call.h"

static const char *const IMAGE_TYPES[] = {"image/png", "image/jpeg", "image/gif", "image/webp"};

/* The first of these that an output has stands for it. */
static const char *const TEXT_TYPES[] = {"text/markdown", "text/plain", "text/latex", "text/html"};

static const struct {
    const char *key, *value, *remark;
} REMARKS[] = {
    {"state", "\"lost\"", "The kernel was restarted: earlier variables are gone, files are kept."},
    {"state", "\"rolled_back\"", "This call was undone: the variables are as they were before it."},
    {"timed_out", "true", "The command was stopped at its time limit."},
    {"truncated", "true", "Some output was cut. Print less, or write it to a file."},
};

static void add_paragraph(struct buffer *text, const char *heading, struct bytes value)
{
    AUTO_BUFFER struct buffer content = {0};
    if (scan_string(&content, value) && content.size) {
        buffer_add_text(text, heading);
        buffer_add_bytes(text, buffer_view(&content));
        if (content.data[content.size - 1] != '\n')
            buffer_add_char(text, '\n');
    }
}

/* Kernels may wrap their base64 in lines, which MCP's clients reject. */
static bool add_image(json_t *images, const char *type, struct bytes value)
{
    AUTO_BUFFER struct buffer wrapped = {0};
    AUTO_BUFFER struct buffer raw = {0};
    AUTO_BUFFER struct buffer plain = {0};
    if (!scan_string(&wrapped, value) || !base64_decode(&raw, buffer_view(&wrapped)) || !raw.size)
        return false;
    base64_encode(&plain, buffer_view(&raw));
    json_array_append_new(
        images, json_pack("{ss ss ss}", "type", "image", "mimeType", type, "data", plain.data));
    return true;
}

static void add_output(struct buffer *text, json_t *images, struct bytes bundle)
{
    for (size_t i = 0; i < COUNT_OF(IMAGE_TYPES); i++)
        if (add_image(images, IMAGE_TYPES[i], scan_get(bundle, IMAGE_TYPES[i])))
            return;
    struct bytes json = scan_get(bundle, "application/json");
    if (json.data) {
        buffer_printf(text, "%.*s\n", BYTES_ARG(json));
        return;
    }
    for (size_t i = 0, before = text->size; i < COUNT_OF(TEXT_TYPES) && text->size == before; i++)
        add_paragraph(text, "", scan_get(bundle, TEXT_TYPES[i]));
}

static void add_error(struct buffer *text, struct bytes error)
{
    AUTO_FREE char *name = scan_dup(scan_get(error, "name"));
    AUTO_FREE char *message = scan_dup(scan_get(error, "message"));
    size_t before = text->size;
    add_paragraph(text, "", scan_get(error, "traceback"));
    if (name && !bytes_contain(bytes_after(buffer_view(text), before), name))
        buffer_printf(text, "%s: %s\n", name, message ? message : "");
}

static void add_streams(struct buffer *text, struct bytes result)
{
    add_paragraph(text, "", scan_get(result, "stdout"));
    add_paragraph(text, "stderr:\n", scan_get(result, "stderr"));
}

static void add_files_and_remarks(struct buffer *text, struct bytes result)
{
    for (struct bytes rest = scan_get(result, "files"), file; scan_next_item(&rest, &file);) {
        AUTO_FREE char *change = scan_dup(scan_get(file, "change"));
        buffer_printf(text, "File %s: %.*s", change ? change : "changed",
                      BYTES_ARG(scan_get(file, "path")));
        double size = scan_number(scan_get(file, "size"), 0);
        if (size > 0)
            buffer_printf(text, " (%s)", size_text((uint64_t)size).text);
        buffer_add_char(text, '\n');
    }
    add_paragraph(text, "This code waits for approval, under the id ",
                  scan_get(result, "approval"));
    for (size_t i = 0; i < COUNT_OF(REMARKS); i++)
        if (bytes_is(scan_get(result, REMARKS[i].key), REMARKS[i].value))
            buffer_printf(text, "%s\n", REMARKS[i].remark);
}

struct bytes checked_value(struct bytes result)
{
    return scan_equals(scan_get(result, "status"), "ok") ? scan_get(result, "value") : NO_BYTES;
}

void render_cell(struct bytes result, struct buffer *text, json_t *images)
{
    add_streams(text, result);
    for (struct bytes rest = scan_get(result, "results"), item; scan_next_item(&rest, &item);)
        add_output(text, images, item);
    if (checked_value(result).data)
        buffer_printf(text, "value: %.*s\n", BYTES_ARG(checked_value(result)));
    add_error(text, scan_get(result, "error"));
    add_files_and_remarks(text, result);
    if (!text->size && !json_array_size(images))
        buffer_add_text(text, "The code ran and printed nothing.\n");
}

void render_command(struct bytes result, struct buffer *text)
{
    add_streams(text, result);
    add_files_and_remarks(text, result);
    buffer_printf(text, "exit code: %.*s\n", BYTES_ARG(scan_get(result, "exit_code")));
}
