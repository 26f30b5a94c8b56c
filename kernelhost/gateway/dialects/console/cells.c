#include "kernelhost/gateway/dialects/console/cells.h"

#include <fcntl.h>

#include "base/json_view.h"
#include "base/text.h"
#include "kernelhost/session/folder.h"
#include "kernelhost/session/journal.h"

#define MAX_CELLS 50
#define MAX_TEXT (8 * KIB)

struct reading {
    struct request *request;
    const atomic_bool *abandoned;
    int journal, result;
    json_t *cells, *open; /* those without a reply yet, by id */
    json_int_t count;
    struct error err;
};

static json_t *text_of(struct bytes value)
{
    AUTO_BUFFER struct buffer text = {0};
    AUTO_BUFFER struct buffer plain = {0};
    scan_string(&text, value);
    text_strip_ansi(&plain, utf8_head(buffer_view(&text), MAX_TEXT));
    buffer_add_text(&plain, text.size > MAX_TEXT ? "…" : "");
    return tree_text(buffer_view(&plain));
}

static void add_reply(json_t *cell, const struct message *reply)
{
    double wall = scan_number(scan_get(message_extra(reply, "usage"), "wall_ms"), 0);
    json_object_update_new(
        cell,
        json_pack("{so sf}", "status", text_of(message_extra(reply, "status")), "wall_ms", wall));
    if (message_field(reply, "ename").data)
        json_object_set_new(cell, "error",
                            json_pack("{so so}", "name", text_of(message_field(reply, "ename")),
                                      "message", text_of(message_field(reply, "evalue"))));
}

static bool visit(void *argument, struct message *message, UNUSED uint64_t offset)
{
    struct reading *reading = argument;
    if (message->channel != CHANNEL_IOPUB && message_is(message, "execute_request")) {
        json_t *cell = json_pack("{so}", "code", text_of(message_field(message, "code")));
        if (json_array_size(reading->cells) == MAX_CELLS)
            json_array_remove(reading->cells, 0);
        if (json_object_size(reading->open) == MAX_CELLS)
            json_object_clear(reading->open);
        json_array_append_new(reading->cells, cell);
        json_object_setn_nocheck(reading->open, message->id.data, message->id.size, cell);
        reading->count++;
    } else if (message->channel != CHANNEL_IOPUB && message_is(message, "execute_reply")) {
        struct bytes id = message->parent_id;
        add_reply(json_object_getn(reading->open, id.data, id.size), message);
        json_object_deln(reading->open, id.data, id.size);
    }
    return !*reading->abandoned;
}

static void read_all(void *argument)
{
    struct reading *reading = argument;
    if (reading->journal >= 0)
        reading->result = journal_read(reading->journal, 0, visit, reading, &reading->err);
}

static void on_read(void *argument)
{
    AUTO_FREE struct reading *reading = argument;
    AUTO_JSON json_t *answer =
        json_pack("{sI so}", "count", reading->count, "cells", reading->cells);
    json_decref(reading->open);
    close_fd(&reading->journal);
    if (reading->result < 0)
        request_fail(reading->request, &reading->err);
    else
        request_reply_json(reading->request, 200, TAKE(answer));
}

void console_send_cells(struct request *request, const struct gateway_session *session)
{
    struct error err;
    int journal = session_open_file(session, SESSION_JOURNAL, O_RDONLY, &err);
    if (journal < 0 && err.number != ENOENT) {
        request_fail(request, &err);
        return;
    }
    struct reading *reading = xmalloc(sizeof *reading);
    *reading = (struct reading){request,      request_abandoned(request), journal, 0, json_array(),
                                json_object()};
    request_work(request, read_all, on_read, reading);
}
