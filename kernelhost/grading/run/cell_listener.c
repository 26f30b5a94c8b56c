#include "kernelhost/grading/run/cell_listener.h"

#include "base/json_view.h"
#include "base/text.h"
#include "base/units.h"

#define MAX_DECISIVE KIB

static void pass_stream(struct cell_listener *listener, const struct message *message)
{
    AUTO_BUFFER struct buffer text = {0};
    scan_string(&text, message_field(message, "text"));
    size_t allowed = listener->cut ? 0 : LISTENER_MAX_TEXT - listener->size;
    struct bytes head = utf8_head(buffer_view(&text), allowed);
    size_t kept = 0;
    while (kept < head.size && listener->lines < LISTENER_MAX_LINES)
        listener->lines += head.data[kept++] == '\n';
    listener->size += kept;
    listener->cut += text.size - kept;

    if (kept == text.size) {
        collector_add(listener->collector, message);
    } else if (kept) {
        AUTO_BUFFER struct buffer quoted = {0};
        scan_quote(&quoted, bytes_first(head, kept));
        AUTO_MESSAGE struct message *shorter =
            message_with_member(message, PART_CONTENT, "text", buffer_view(&quoted));
        collector_add(listener->collector, shorter);
    }
}

static void say_what_was_cut(struct cell_listener *listener, const struct message *reply)
{
    double earlier = scan_number(message_extra(reply, "cut"), 0);
    AUTO_MESSAGE struct message *notice = message_makef(
        CHANNEL_IOPUB, "stream", "", NULL,
        "{\"name\":\"stdout\",\"text\":\"\\n[%s more of this cell's output was not kept]\\n\"}",
        size_text(listener->cut + (uint64_t)earlier).text);
    collector_add(listener->collector, notice);
}

static void keep_error(struct cell_listener *listener, const struct message *message)
{
    AUTO_FREE char *name = scan_dup(message_field(message, "ename"));
    AUTO_BUFFER struct buffer text = {0};
    scan_string(&text, message_field(message, "evalue"));
    outputs_add_error(&listener->decisive, name ? name : "",
                      utf8_head(buffer_view(&text), MAX_DECISIVE));
    listener->has_error = true;
}

static void keep_result(struct cell_listener *listener, const struct message *message)
{
    AUTO_BUFFER struct buffer text = {0};
    AUTO_BUFFER struct buffer json = {0};
    multiline_text(&text, scan_get(message_field(message, "data"), "text/plain"));
    buffer_add_text(&json, "{\"output_type\":\"execute_result\",\"data\":{\"text/plain\":");
    scan_quote(&json, utf8_head(buffer_view(&text), MAX_DECISIVE));
    buffer_add_text(&json, "}}");
    outputs_add(&listener->decisive, buffer_view(&json));
    listener->has_result = true;
}

void listener_hear(void *context, const struct message *message)
{
    struct cell_listener *listener = context;
    bool reply = message_is(message, "execute_reply");
    if (message_is(message, "stream")) {
        pass_stream(listener, message);
        return;
    }
    if (reply && listener->cut)
        say_what_was_cut(listener, message);
    if (!listener->has_error && (message_is(message, "error") ||
                                 (reply && scan_equals(message_field(message, "status"), "error"))))
        keep_error(listener, message);
    if (!listener->has_result && message_is(message, "execute_result"))
        keep_result(listener, message);
    collector_add(listener->collector, message);
}

void listener_free(struct cell_listener *listener)
{
    outputs_clear(&listener->decisive);
}
