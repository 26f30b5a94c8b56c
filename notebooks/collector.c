#include "notebooks/collector.h"

#include <limits.h>

#include "base/json_tree.h"
#include "base/text.h"
#include "base/units.h"
#include "notebooks/json_object.h"
#include "notebooks/widgets.h"

#define MAX_SPARED_ERROR (4 * KIB) /* of the text of an error that did not fit */
#define DISPLAY_COST 128           /* roughly what it takes to remember a display id */

struct collector {
    struct notebook *notebook;
    struct widgets *widgets;
    size_t used, limit;

    /*
     * Every output with a display id ends up showing that id's last update. So updates are only
     * remembered, and applied once at the finish: a progress bar costs the same however long it
     * runs.
     */
    json_t *display_numbers; /* by id, from 1 */
    struct buffer *updates;  /* a message's content for each number, or empty */
    size_t display_count;

    struct cell *cell;
    struct area area;
    struct buffer timing;
    size_t dropped;
};

struct collector *collector_new(struct notebook *notebook, size_t limit)
{
    struct collector *collector = xcalloc(1, sizeof *collector);
    collector->notebook = notebook;
    collector->limit = limit;
    collector->widgets = widgets_new(&collector->used);
    collector->display_numbers = json_object();
    return collector;
}

void collector_free(struct collector **collector)
{
    if (!*collector)
        return;
    for (size_t i = 0; i < (*collector)->display_count; i++)
        buffer_free(&(*collector)->updates[i]);
    free((*collector)->updates);
    json_decref((*collector)->display_numbers);
    widgets_free(&(*collector)->widgets);
    buffer_free(&(*collector)->timing);
    free(TAKE(*collector));
}

static bool fits(struct collector *collector, size_t size)
{
    if (collector->used + size <= collector->limit)
        return true;
    collector->dropped += size;
    return false;
}

/* Shown as a display, since text on stderr can cost a student a test. */
static void report_dropped(struct collector *collector, struct cell *cell)
{
    if (!collector->dropped)
        return;
    AUTO_FREE char *content =
        xasprintf("{\"data\":{\"text/plain\":\"[%s of output left out: a notebook holds at most "
                  "%s.]\"}}",
                  size_text(collector->dropped).text, size_text(collector->limit).text);
    collector->used -= cell->outputs.size;
    outputs_add_content(&cell->outputs, BYTES("display_data"), bytes_of(content));
    collector->used += cell->outputs.size;
    collector->dropped = 0;
}

static void end_cell(struct collector *collector)
{
    if (collector->cell)
        report_dropped(collector, collector->cell);
    collector->cell = NULL;
}

void collector_begin(struct collector *collector, struct cell *cell)
{
    end_cell(collector);
    cell_clear(cell);
    cell_set(cell, "execution", NO_BYTES);
    collector->cell = cell;
    collector->area = (struct area){.outputs = &cell->outputs};
    buffer_free(&collector->timing);
}

static struct area *area_for(struct collector *collector, const struct message *message)
{
    struct area *widget = widgets_capturing(collector->widgets, message->parent_id);
    return widget ? widget : &collector->area;
}

static void clear_area(struct collector *collector, struct area *area)
{
    collector->used -= area->outputs->size;
    outputs_clear(area->outputs);
    area->clear_pending = false;
}

static struct bytes display_id(const struct message *message)
{
    return typed_or(scan_get(message_field(message, "transient"), "display_id"), SCAN_STRING, NULL);
}

/* Returns the display's number, or 0 if no output has had that id. */
static size_t update_display(struct collector *collector, const struct message *message)
{
    struct bytes id = display_id(message), content = message->parts[PART_CONTENT];
    size_t number =
        (size_t)json_integer_value(json_object_getn(collector->display_numbers, id.data, id.size));
    if (!number)
        return 0;
    struct buffer *update = &collector->updates[number - 1];
    if (content.size <= update->size || fits(collector, content.size - update->size)) {
        collector->used += content.size - update->size;
        buffer_free(update);
        buffer_add_bytes(update, content);
    }
    return number;
}

static size_t show_display(struct collector *collector, const struct message *message)
{
    struct bytes id = display_id(message);
    size_t number = update_display(collector, message);
    if (number || id.size <= 2)
        return number;
    *APPEND(collector->updates, collector->display_count) = (struct buffer){0};
    json_object_setn_new_nocheck(collector->display_numbers, id.data, id.size,
                                 json_integer((json_int_t)collector->display_count));
    collector->used += id.size + DISPLAY_COST;
    return collector->display_count;
}

static void on_output(struct collector *collector, const struct message *message)
{
    struct area *area = area_for(collector, message);
    struct bytes content = message->parts[PART_CONTENT];
    if (area->clear_pending)
        clear_area(collector, area);
    if (!fits(collector, content.size))
        return;
    collector->used -= area->outputs->size;
    struct output *output = outputs_add_content(area->outputs, message->type, content);
    collector->used += area->outputs->size;
    if (message_is(message, "display_data") || message_is(message, "execute_result"))
        output->display = show_display(collector, message);
}

static void on_update(struct collector *collector, const struct message *message)
{
    update_display(collector, message);
}

static void on_clear(struct collector *collector, const struct message *message)
{
    struct area *area = area_for(collector, message);
    if (scan_bool(message_field(message, "wait"), false))
        area->clear_pending = true;
    else
        clear_area(collector, area);
}

static void on_comm(struct collector *collector, const struct message *message)
{
    if (fits(collector, message->size))
        widgets_add(collector->widgets, message);
}

static void note_time(struct collector *collector, const char *event, const struct message *message)
{
    AUTO_FREE char *date = scan_dup(scan_get(message->parts[PART_HEADER], "date"));
    if (!date || scan_get(buffer_view(&collector->timing), event).data)
        return;
    object_add_text(&collector->timing, event, bytes_of(date));
    cell_set(collector->cell, "execution", buffer_view(&collector->timing));
}

static void note_count(struct collector *collector, const struct message *message)
{
    double count = scan_number(message_field(message, "execution_count"), -1);
    if (count >= 0 && count <= INT_MAX)
        collector->cell->execution_count = (long)count;
}

static void on_status(struct collector *collector, const struct message *message)
{
    if (message_is_status(message, "busy"))
        note_time(collector, "iopub.status.busy", message);
    else if (message_is_status(message, "idle"))
        note_time(collector, "iopub.status.idle", message);
}

static void on_input(struct collector *collector, const struct message *message)
{
    note_count(collector, message);
    note_time(collector, "iopub.execute_input", message);
}

static void show_error(struct collector *collector, const struct message *reply)
{
    struct outputs *outputs = &collector->cell->outputs;
    for (size_t i = 0; i < outputs->count; i++)
        if (output_is(&outputs->items[i], "error"))
            return;
    struct bytes content = reply->parts[PART_CONTENT];
    AUTO_FREE char *name = scan_dup(bytes_first(message_field(reply, "ename"), MAX_SPARED_ERROR));
    AUTO_FREE char *text = scan_dup(message_field(reply, "evalue"));
    collector->used -= outputs->size;
    if (collector->used + outputs->size + content.size <= collector->limit)
        outputs_add_content(outputs, BYTES("error"), content);
    else
        outputs_add_error(outputs, name ? name : "Error",
                          utf8_head(bytes_of(text), MAX_SPARED_ERROR));
    collector->used += outputs->size;
}

static void on_reply(struct collector *collector, const struct message *message)
{
    note_count(collector, message);
    note_time(collector, "shell.execute_reply", message);
    if (scan_equals(message_field(message, "status"), "error"))
        show_error(collector, message);
    report_dropped(collector, collector->cell);
}

void collector_add(struct collector *collector, const struct message *message)
{
    static const struct {
        const char *type;
        void (*handle)(struct collector *, const struct message *);
    } HANDLERS[] = {
        {"stream", on_output},         {"display_data", on_output},
        {"execute_result", on_output}, {"error", on_output},
        {"status", on_status},         {"execute_input", on_input},
        {"clear_output", on_clear},    {"update_display_data", on_update},
        {"comm_open", on_comm},        {"comm_msg", on_comm},
        {"execute_reply", on_reply},
    };
    for (size_t i = 0; collector->cell && i < COUNT_OF(HANDLERS); i++)
        if (message_is(message, HANDLERS[i].type))
            HANDLERS[i].handle(collector, message);
}

static void apply_updates(struct collector *collector, struct cell *cell)
{
    for (size_t i = 0; i < cell->outputs.count; i++) {
        struct output *output = &cell->outputs.items[i];
        const struct buffer *update =
            output->display ? &collector->updates[output->display - 1] : NULL;
        output->display = 0;
        if (!update || !update->size)
            continue;
        size_t growth = update->size - MIN(output->json.size, update->size);
        if (growth && !fits(collector, growth))
            continue;
        collector->used += growth;
        output_update(output, buffer_view(update));
    }
    report_dropped(collector, cell);
}

void collector_finish(struct collector *collector)
{
    end_cell(collector);
    for (size_t i = 0; i < collector->notebook->count; i++)
        apply_updates(collector, collector->notebook->cells[i]);
    AUTO_BUFFER struct buffer widgets = {0};
    widgets_write(&widgets, collector->widgets);
    if (widgets.size)
        notebook_set(collector->notebook, "widgets", buffer_view(&widgets));
}
