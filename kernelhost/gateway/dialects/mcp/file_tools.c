/* The tools for a session's files. */
#include <ctype.h>

#include "base/base64.h"
#include "base/text.h"
#include "base/units.h"
#include "kernelhost/gateway/dialects/mcp/call.h"
#include "kernelhost/gateway/sessions/files.h"

/* These two are stated in tools.json. */
#define MAX_TEXT (64 * KIB)
#define MAX_BINARY (4 * MIB)

static const struct {
    const char *magic, *type;
} IMAGES[] = {{"\x89PNG\r\n", "image/png"}, {"\xff\xd8\xff", "image/jpeg"}, {"GIF8", "image/gif"}};

static void on_listed(void *call, json_t *listing, const struct error *err)
{
    AUTO_BUFFER struct buffer text = {0};
    const json_t *files = json_object_get(listing, "files");
    size_t i = 0;
    for (; i < json_array_size(files) && text.size < MAX_TEXT; i++) {
        const json_t *file = json_array_get(files, i);
        const char *path = tree_string(file, "path", "");
        uint64_t size = (uint64_t)json_integer_value(json_object_get(file, "size"));
        if (same(tree_string(file, "type", ""), "folder"))
            buffer_printf(&text, "%s/\n", path);
        else
            buffer_printf(&text, "%s (%s)\n", path, size_text(size).text);
    }
    if (i < json_array_size(files) || json_is_true(json_object_get(listing, "truncated")))
        buffer_add_text(&text, "There are more; list one folder at a time.\n");
    finish(call, err, text.size ? buffer_view(&text) : BYTES("There are no files."));
}

int tool_list_files(struct mcp_call *call, UNUSED struct error *err)
{
    files_list(call->session, tree_string(call->arguments, "path", ""), on_listed, call);
    return 0;
}

static json_t *binary_item(const struct mcp_call *call, struct bytes content)
{
    const char *image = NULL;
    for (size_t i = 0; i < COUNT_OF(IMAGES); i++)
        image = bytes_start_with(content, IMAGES[i].magic) ? IMAGES[i].type : image;
    bool wanted = bytes_is(argument(call, "encoding"), "base64");
    if (!image && !wanted)
        return NULL;
    AUTO_BUFFER struct buffer encoded = {0};
    base64_encode(&encoded, content);
    if (!wanted)
        return json_pack("{ss ss ss}", "type", "image", "mimeType", image, "data", encoded.data);
    AUTO_BUFFER struct buffer uri = {0};
    buffer_printf(&uri, "kernelhost:///%s/", call->session->record.name);
    for (const char *c = argument(call, "path").data; *c; c++)
        buffer_printf(&uri, isalnum((unsigned char)*c) || strchr("/._-", *c) ? "%c" : "%%%02X",
                      (unsigned char)*c);
    return json_pack("{ss s{ss ss ss}}", "type", "resource", "resource", "uri", uri.data,
                     "mimeType", image ? image : "application/octet-stream", "blob", encoded.data);
}

static void on_read(void *context, struct bytes content, uint64_t size, const struct error *err)
{
    struct mcp_call *call = context;
    if (err) {
        finish(call, err, NO_BYTES);
        return;
    }
    struct bytes head = utf8_head(content, MAX_TEXT);
    json_t *item = size <= MAX_BINARY ? binary_item(call, content) : NULL;
    if (!item && (bytes_is(argument(call, "encoding"), "base64") ||
                  (head.size && memchr(head.data, '\0', head.size)))) {
        struct error unfit;
        error_set(&unfit,
                  "that file has %s and cannot be shown as text; read it with code, or "
                  "with the encoding base64 if it has at most %s",
                  size_text(size).text, size_text(MAX_BINARY).text);
        finish(call, &unfit, NO_BYTES);
        return;
    }
    json_t *items = json_pack("[o]", item ? item : text_item(head));
    if (!item && head.size < size) {
        AUTO_FREE char *note = xasprintf("That is the first %s of %s.", size_text(MAX_TEXT).text,
                                         size_text(size).text);
        json_array_append_new(items, text_item(bytes_of(note)));
    }
    finish_with(call, items, false);
}

int tool_read_file(struct mcp_call *call, UNUSED struct error *err)
{
    files_read(call->session, call->caller.token, argument(call, "path").data, MAX_BINARY, on_read,
               call);
    return 0;
}

static int store(struct mcp_call *call, struct bytes content,
                 const struct upload_handlers *handlers, struct error *err)
{
    struct upload *upload =
        upload_start(call->session, call->caller.token, argument(call, "path").data, content.size,
                     handlers, call, err);
    if (!upload)
        return -1;
    upload_write(upload, content);
    upload_finish(upload);
    return 0;
}

static void on_written(void *call, uint64_t size, bool replaced, const struct error *err)
{
    AUTO_FREE char *text = xasprintf("%s %s (%s).", replaced ? "Replaced" : "Created",
                                     argument(call, "path").data, size_text(size).text);
    finish(call, err, bytes_of(text));
}

int tool_write_file(struct mcp_call *call, struct error *err)
{
    static const struct upload_handlers HANDLERS = {.done = on_written};
    AUTO_BUFFER struct buffer decoded = {0};
    struct bytes content = argument(call, "content");
    if (bytes_is(argument(call, "encoding"), "base64")) {
        if (!base64_decode(&decoded, content))
            return error_usage(err, "the content is not base64");
        content = buffer_view(&decoded);
    }
    return store(call, content, &HANDLERS, err);
}

static void on_edited(void *call, UNUSED uint64_t size, UNUSED bool replaced,
                      const struct error *err)
{
    AUTO_FREE char *text = xasprintf("Edited %s.", argument(call, "path").data);
    finish(call, err, bytes_of(text));
}

/* Returns how many there were. */
static size_t replace(struct buffer *out, struct bytes text, struct bytes old, struct bytes new)
{
    size_t count = 0;
    for (const char *at; (at = memmem(text.data, text.size, old.data, old.size)); count++) {
        buffer_add(out, text.data, (size_t)(at - text.data));
        buffer_add_bytes(out, new);
        text = bytes_after(text, (size_t)(at - text.data) + old.size);
    }
    buffer_add_bytes(out, text);
    return count;
}

/* A model ends its lines with \n, whatever the file does. */
static void add_with_endings_of(struct buffer *out, struct bytes text, struct bytes file)
{
    const char *end = memchr(file.data, '\n', file.size);
    bool crlf = end && end > file.data && end[-1] == '\r' && !bytes_contain(text, "\r");
    replace(out, text, BYTES("\n"), crlf ? BYTES("\r\n") : BYTES("\n"));
}

static int edit(struct mcp_call *call, struct bytes content, struct error *err)
{
    static const struct upload_handlers HANDLERS = {.done = on_edited};
    AUTO_BUFFER struct buffer old = {0};
    AUTO_BUFFER struct buffer new = {0};
    AUTO_BUFFER struct buffer edited = {0};
    add_with_endings_of(&old, argument(call, "old_text"), content);
    add_with_endings_of(&new, argument(call, "new_text"), content);
    size_t count = replace(&edited, content, buffer_view(&old), BYTES(""));
    if (count == 0)
        return error_usage(err, "old_text is not in the file; read it, and copy the text exactly");
    if (count > 1 && !json_is_true(json_object_get(call->arguments, "replace_all")))
        return error_usage(err,
                           "old_text is in the file %zu times; add the text around the one that "
                           "you mean, or set replace_all",
                           count);
    if (count * new.size > MAX_BINARY)
        return error_usage(err, "that would add more than %s; edit the file with code",
                           size_text(MAX_BINARY).text);
    buffer_truncate(&edited, 0);
    replace(&edited, content, buffer_view(&old), buffer_view(&new));
    return store(call, buffer_view(&edited), &HANDLERS, err);
}

static void on_read_for_edit(void *call, struct bytes content, uint64_t size,
                             const struct error *err)
{
    struct error failure;
    error_usage(&failure, "that file is larger than %s; edit it with code",
                size_text(MAX_BINARY).text);
    if (err || size > MAX_BINARY || edit(call, content, &failure) < 0)
        finish(call, err ? err : &failure, NO_BYTES);
}

int tool_edit_file(struct mcp_call *call, struct error *err)
{
    if (argument(call, "old_text").size == 0)
        return error_usage(err, "old_text is empty; write_file replaces a whole file");
    files_read(call->session, call->caller.token, argument(call, "path").data, MAX_BINARY,
               on_read_for_edit, call);
    return 0;
}
