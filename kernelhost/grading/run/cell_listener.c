#include "kernelhost/grading/run/cell_listener.h"

#include "base/json_view.h"
#include "base/text.h"
#include "base/units.h"

#define MAX_DECISIVE KIB

static void pass_stream(struct observer *observer, const struct message *message)
{
    AUTO_BUFFER struct buffer text = {0};
    scan_string(&text, message_field(message, "text"));
    size_t allowed = observer->cut ? 0 : OBSERVER_MAX_TEXT - observer->size;
    struct bytes head = utf8_head(buffer_view(&text), allowed);
    size_t kept = 0;
    while (kept < head.size && observer->lines < OBSERVER_MAX_LINES)
        observer->lines += head.data[kept++] == '\n';
    observer->size += kept;
    observer->cut += text.size - kept;

    if (kept == text.size) {
        collector_add(observer->collector, message);
    } else if (kept) {
        AUTO_BUFFER struct buffer quoted = {0};
        scan_quote(&quoted, bytes_first(head, kept));
        AUTO_MESSAGE struct message *shorter =
            message_with_member(message, PART_CONTENT, "text", buffer_view(&quoted));
        collector_add(observer->collector, shorter);
    }
}

static void say_what_was_cut(struct observer *observer, const struct message *reply)
{
    double earlier = scan_number(message_extra(reply, "cut"), 0);
    AUTO_MESSAGE struct message *notice = message_makef(
        CHANNEL_IOPUB, "stream", "", NULL,
        "{\"name\":\"stdout\",\"text\":\"\\n[%s more of this cell's output was not kept]\\n\"}",
        size_text(observer->cut + (uint64_t)earlier).text);
    collector_add(observer->collector, notice);
}

static void keep_error(struct observer *observer, const struct message *message)
{
    AUTO_FREE char *name = scan_dup(message_field(message, "ename"));
    AUTO_BUFFER struct buffer text = {0};
    scan_string(&text, message_field(message, "evalue"));
    outputs_add_error(&observer->decisive, name ? name : "",
                      utf8_head(buffer_view(&text), MAX_DECISIVE));
    observer->has_error = true;
}

static void keep_result(struct observer *observer, const struct message *message)
{
    AUTO_BUFFER struct buffer text = {0};
    AUTO_BUFFER struct buffer json = {0};
    multiline_text(&text, scan_get(message_field(message, "data"), "text/plain"));
    buffer_add_text(&json, "{\"output_type\":\"execute_result\",\"data\":{\"text/plain\":");
    scan_quote(&json, utf8_head(buffer_view(&text), MAX_DECISIVE));
    buffer_add_text(&json, "}}");
    outputs_add(&observer->decisive, buffer_view(&json));
    observer->has_result = true;
}

void observer_hear(void *context, const struct message *message)
{
    struct observer *observer = context;
    bool reply = message_is(message, "execute_reply");
    if (message_is(message, "stream")) {
        pass_stream(observer, message);
        return;
    }
    if (reply && observer->cut)
        say_what_was_cut(observer, message);
    if (!observer->has_error && (message_is(message, "error") ||
                                 (reply && scan_equals(message_field(message, "status"), "error"))))
        keep_error(observer, message);
    if (!observer->has_result && message_is(message, "execute_result"))
        keep_result(observer, message);
    collector_add(observer->collector, message);
}

void observer_free(struct observer *observer)
{
    outputs_clear(&observer->decisive);
}
