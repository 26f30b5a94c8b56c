#include "kernelhost/gateway/sessions/cell_result.h"

#include <inttypes.h>

#include "base/json_view.h"
#include "base/text.h"

#define MAX_NAME 256
#define MAX_LINE (4 * KIB)
#define SESSION_ENDED                                                                              \
    "{\"ename\":\"KernelDied\",\"evalue\":\"The session ended before this cell did: its "          \
    "supervisor "                                                                                  \
    "was killed or had ceased to respond. Its variables are lost; its files are kept unless it "   \
    "was deleted.\"}"

static void excerpt_add(struct excerpt *excerpt, struct bytes text, size_t limit)
{
    excerpt->size += text.size;
    if (excerpt->tail.size == 0) {
        struct bytes head = utf8_head(text, limit / 2 - excerpt->head.size);
        buffer_add_bytes(&excerpt->head, head);
        text = bytes_after(text, head.size);
    }
    buffer_add_bytes(&excerpt->tail, utf8_tail(text, limit));
    if (excerpt->tail.size > 2 * limit)
        buffer_drop_front(&excerpt->tail, excerpt->tail.size - limit);
}

static void excerpt_free(struct excerpt *excerpt)
{
    buffer_free(&excerpt->head);
    buffer_free(&excerpt->tail);
    excerpt->size = 0;
}

/* Appends a JSON string, and says whether anything was left out of it. */
static bool excerpt_write(struct buffer *out, const struct excerpt *excerpt, size_t limit)
{
    struct bytes tail = utf8_tail(buffer_view(&excerpt->tail), limit - excerpt->head.size);
    uint64_t missing = excerpt->size - excerpt->head.size - tail.size;
    AUTO_BUFFER struct buffer joined = {0};
    AUTO_BUFFER struct buffer plain = {0};
    buffer_add_bytes(&joined, buffer_view(&excerpt->head));
    if (missing) {
        /* The cut may fall inside an escape sequence, which must not swallow the notice. */
        text_strip_ansi(&plain, buffer_view(&joined));
        buffer_printf(&plain, "\n[... %" PRIu64 " bytes left out ...]\n", missing);
        buffer_truncate(&joined, 0);
    }
    buffer_add_bytes(&joined, tail);
    text_strip_ansi(&plain, buffer_view(&joined));
    scan_quote(out, buffer_view(&plain));
    return missing > 0;
}

/* Kernels send text as a string or as an array of them. */
static void read_text(struct buffer *text, struct bytes value, const char *separator)
{
    if (scan_string(text, value) || scan_type(value) != SCAN_ARRAY)
        return;
    const char *before = "";
    for (struct bytes item; scan_next_item(&value, &item); before = separator) {
        buffer_add_text(text, before);
        scan_string(text, item);
    }
}

static bool write_text(struct buffer *out, struct bytes value, const char *separator, size_t limit)
{
    AUTO_BUFFER struct buffer text = {0};
    AUTO(excerpt_free) struct excerpt excerpt = {0};
    read_text(&text, value, separator);
    excerpt_add(&excerpt, buffer_view(&text), limit);
    return excerpt_write(out, &excerpt, limit);
}

/* Leaves out whole members that do not fit in `room`, and says whether anything was cut. */
static bool write_bundle(struct buffer *out, struct bytes data, size_t room)
{
    size_t start = out->size;
    bool cut = false;
    buffer_add_char(out, '{');
    struct bytes rest = scan_type(data) == SCAN_OBJECT ? data : BYTES("{}");
    for (struct bytes key, value; scan_next_member(&rest, &key, &value);) {
        size_t before = out->size;
        if (before > start + 1)
            buffer_add_char(out, ',');
        scan_add_strict(out, key, false);
        buffer_add_char(out, ':');
        if (scan_equals(key, "text/plain"))
            cut |= write_text(out, value, "", RESULT_MAX_TEXT);
        else
            scan_add_strict(out, value, false);
        if (out->size - start > room) {
            buffer_truncate(out, before);
            cut = true;
        }
    }
    buffer_add_char(out, '}');
    return cut;
}

static bool write_error(struct buffer *out, struct bytes content)
{
    buffer_add_text(out, "{\"name\":");
    bool cut = write_text(out, scan_get(content, "ename"), "", MAX_NAME);
    buffer_add_text(out, ",\"message\":");
    cut |= write_text(out, scan_get(content, "evalue"), "", RESULT_MAX_ERROR);
    buffer_add_text(out, ",\"traceback\":");
    cut |= write_text(out, scan_get(content, "traceback"), "\n", RESULT_MAX_ERROR);
    buffer_add_char(out, '}');
    return cut;
}

static void clear(struct result *result)
{
    excerpt_free(&result->out);
    excerpt_free(&result->err);
    buffer_free(&result->line);
    for (size_t i = 0; i < result->bundle_count; i++) {
        free(result->bundles[i].display_id);
        buffer_free(&result->bundles[i].data);
    }
    free_pointer(&result->bundles);
    result->bundle_count = result->bundle_size = 0;
    result->clear_first = false;
}

static void fill(struct result *result, struct bundle *bundle, const struct message *output)
{
    result->bundle_size -= bundle->data.size;
    buffer_free(&bundle->data);
    size_t room = RESULT_MAX_DATA - MIN(result->bundle_size, RESULT_MAX_DATA);
    if (result->short_of_memory)
        room = MIN(room, 2 * RESULT_MAX_TEXT);
    result->truncated |= write_bundle(&bundle->data, message_field(output, "data"), room);
    result->bundle_size += bundle->data.size;
}

static void add_display(struct result *result, const struct message *output)
{
    AUTO_FREE char *id = scan_dup(scan_get(message_field(output, "transient"), "display_id"));
    for (size_t i = 0; id && i < result->bundle_count; i++)
        if (result->bundles[i].display_id && same(result->bundles[i].display_id, id))
            fill(result, &result->bundles[i], output);
    if (message_is(output, "update_display_data"))
        return;

    /* The cell's value comes last and matters most, so one place is kept for it. */
    if (result->bundle_count + !message_is(output, "execute_result") >= RESULT_MAX_BUNDLES) {
        result->truncated = true;
        return;
    }
    struct bundle *bundle = APPEND(result->bundles, result->bundle_count);
    bundle->display_id = TAKE(id);
    fill(result, bundle, output);
}

static bool is_stderr(const struct message *stream)
{
    return scan_equals(message_field(stream, "name"), "stderr");
}

static void end_line(struct result *result)
{
    excerpt_add(&result->err, buffer_view(&result->line), RESULT_MAX_TEXT);
    buffer_truncate(&result->line, 0);
}

/* Of a line that is drawn again and again, only the last frame is kept. */
static void add_stderr(struct result *result, struct bytes text)
{
    for (size_t i = 0; i < text.size; i++) {
        char c = text.data[i];
        bool continues = (c & 0xC0) == 0x80;
        if (result->returned && c != '\r' && c != '\n')
            buffer_truncate(&result->line, 0);
        else if (result->line.size >= MAX_LINE && (!continues || result->line.size >= 2 * MAX_LINE))
            end_line(result);
        result->returned = c == '\r';
        buffer_add_char(&result->line, c);
        if (c == '\n')
            end_line(result);
    }
}

void result_add(struct result *result, struct message *output)
{
    if (message_is(output, "clear_output")) {
        result->clear_first = true;
        if (!scan_bool(message_field(output, "wait"), false))
            clear(result);
        return;
    }
    if (result->clear_first && !message_is(output, "update_display_data"))
        clear(result);
    if (message_is(output, "stream")) {
        AUTO_BUFFER struct buffer text = {0};
        read_text(&text, message_field(output, "text"), "");
        if (is_stderr(output))
            add_stderr(result, buffer_view(&text));
        else
            excerpt_add(&result->out, buffer_view(&text), RESULT_MAX_TEXT);
    } else if (message_is(output, "error")) {
        message_release(&result->error);
        result->error = message_retain(output);
    } else {
        add_display(result, output);
    }
}

static void write_member(struct buffer *out, const char *key, struct bytes value,
                         enum scan_type type, const char *fallback)
{
    buffer_printf(out, ",\"%s\":", key);
    if (scan_type(value) == type)
        scan_add_strict(out, value, false);
    else
        buffer_add_text(out, fallback);
}

static struct bytes error_of(const struct result *result, const struct message *reply)
{
    if (!reply)
        return BYTES(SESSION_ENDED);
    if (scan_equals(message_extra(reply, "status"), "ok"))
        return NO_BYTES;
    if (result->error && !message_field(reply, "ename").data)
        return result->error->parts[PART_CONTENT];
    return reply->parts[PART_CONTENT];
}

void result_write(struct buffer *out, struct result *result, const struct message *reply)
{
    struct bytes verdict = reply ? scan_get(reply->parts[PART_METADATA], "kernelhost") : NO_BYTES;
    struct bytes status = scan_get(verdict, "status");
    if (scan_equals(status, "aborted"))
        status = BYTES("\"interrupted\"");
    buffer_add_text(out, "{\"status\":");
    buffer_add_bytes(out, status.data ? status : BYTES("\"died\""));
    write_member(out, "state", scan_get(verdict, "state"), SCAN_STRING, "\"lost\"");
    write_member(out, "execution_count", reply ? message_field(reply, "execution_count") : NO_BYTES,
                 SCAN_NUMBER, "null");

    bool cut = result->truncated || scan_number(scan_get(verdict, "cut"), 0) > 0 ||
               scan_number(scan_get(verdict, "files_cut"), 0) > 0;
    buffer_add_text(out, ",\"stdout\":");
    cut |= excerpt_write(out, &result->out, RESULT_MAX_TEXT);
    buffer_add_text(out, ",\"stderr\":");
    end_line(result);
    cut |= excerpt_write(out, &result->err, RESULT_MAX_TEXT);
    buffer_add_text(out, ",\"results\":[");
    for (size_t i = 0; i < result->bundle_count; i++) {
        buffer_add_text(out, i ? "," : "");
        buffer_add_bytes(out, buffer_view(&result->bundles[i].data));
    }
    buffer_add_text(out, "],\"error\":");
    struct bytes error = error_of(result, reply);
    if (error.data)
        cut |= write_error(out, error);
    else
        buffer_add_text(out, "null");

    write_member(out, "files", scan_get(verdict, "files"), SCAN_ARRAY, "[]");
    buffer_printf(out, ",\"truncated\":%s", cut ? "true" : "false");
    write_member(out, "usage", scan_get(verdict, "usage"), SCAN_OBJECT,
                 "{\"wall_ms\":0,\"cpu_ms\":0,\"peak_memory\":0}");
    if (result->with_value) {
        struct bytes value = error.data ? NO_BYTES : message_field(reply, "value");
        write_member(out, "value", value.data ? value : BYTES("null"), scan_type(value), "null");
    }
    if (scan_get(verdict, "approval").data)
        write_member(out, "approval", scan_get(verdict, "approval"), SCAN_STRING, "null");
    buffer_add_char(out, '}');
}

void result_free(struct result *result)
{
    clear(result);
    message_release(&result->error);
}

const char *result_write_event(struct buffer *out, const struct message *output)
{
    if (message_is(output, "stream")) {
        buffer_add_text(out, "{\"text\":");
        write_text(out, message_field(output, "text"), "", RESULT_MAX_DATA);
        buffer_add_char(out, '}');
        return is_stderr(output) ? "stderr" : "stdout";
    }
    if (message_is(output, "error")) {
        write_error(out, output->parts[PART_CONTENT]);
        return "error";
    }
    if (message_is(output, "clear_output")) {
        buffer_add_text(out, "{}");
        return "clear";
    }
    write_bundle(out, message_field(output, "data"), RESULT_MAX_DATA);
    return message_is(output, "update_display_data") ? "update" : "display";
}
