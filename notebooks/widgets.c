#include "notebooks/widgets.h"

#include "base/base64.h"
#include "base/json_tree.h"
#include "notebooks/json_object.h"

#define MAX_NESTED_CAPTURES 64
#define ENTRY_COST 128 /* roughly what a hash table spends on an entry */

/* The jansson objects here are hash tables from spelled keys to strings that hold spelled JSON. */
struct model {
    json_t *state;
    json_t *buffers; /* by path */
    bool is_output;
    struct outputs outputs;
    struct area area;
};

struct widgets {
    size_t *used;
    json_t *places; /* comm id to index in `models` */
    struct model **models;
    size_t count;
    struct model *captures[MAX_NESTED_CAPTURES];
    size_t capture_count;
};

struct widgets *widgets_new(size_t *used)
{
    struct widgets *widgets = xcalloc(1, sizeof *widgets);
    widgets->used = used;
    widgets->places = json_object();
    return widgets;
}

void widgets_free(struct widgets **widgets)
{
    if (!*widgets)
        return;
    for (size_t i = 0; i < (*widgets)->count; i++) {
        struct model *model = (*widgets)->models[i];
        json_decref(model->state);
        json_decref(model->buffers);
        outputs_clear(&model->outputs);
        free(model);
    }
    json_decref((*widgets)->places);
    free((*widgets)->models);
    free(TAKE(*widgets));
}

static struct bytes state_of(const struct model *model, const char *quoted_key)
{
    return spelled_in(json_object_get(model->state, quoted_key));
}

static void store(struct widgets *widgets, json_t *table, struct bytes key, struct bytes value)
{
    const json_t *old = json_object_getn(table, key.data, key.size);
    *widgets->used += value.size + (old ? 0 : key.size + ENTRY_COST);
    *widgets->used -= json_string_length(old);
    json_object_setn_new_nocheck(table, key.data, key.size,
                                 json_stringn_nocheck(value.data, value.size));
}

static struct model *find_model(struct widgets *widgets, struct bytes id)
{
    const json_t *place = json_object_getn(widgets->places, id.data, id.size);
    if (place)
        return widgets->models[json_integer_value(place)];
    json_object_setn_new_nocheck(widgets->places, id.data, id.size,
                                 json_integer((json_int_t)widgets->count));
    struct model *model = xcalloc(1, sizeof *model);
    *model = (struct model){json_object(), json_object(), .area.outputs = &model->outputs};
    *widgets->used += id.size + 8 * ENTRY_COST;
    return *APPEND(widgets->models, widgets->count) = model;
}

static void store_buffers(struct widgets *widgets, struct model *model, struct bytes paths,
                          const struct message *message)
{
    struct bytes path;
    for (size_t i = PART_BUFFERS; i < message->count && scan_next_item(&paths, &path); i++) {
        AUTO_BUFFER struct buffer base64 = {0}, entry = {0};
        base64_encode(&base64, message->parts[i]);
        object_add_text(&entry, "data", buffer_view(&base64));
        object_add_text(&entry, "encoding", BYTES("base64"));
        object_add(&entry, "path", path);
        store(widgets, model->buffers, path, buffer_view(&entry));
    }
}

/* An Output widget captures while its msg_id names a request. */
static void update_capture(struct widgets *widgets, struct model *model, struct bytes request)
{
    size_t kept = 0;
    for (size_t i = 0; i < widgets->capture_count; i++)
        if (widgets->captures[i] != model)
            widgets->captures[kept++] = widgets->captures[i];
    if (scan_type(request) == SCAN_STRING && request.size > 2 && kept < MAX_NESTED_CAPTURES)
        widgets->captures[kept++] = model;
    widgets->capture_count = kept;
}

static void replace_outputs(struct widgets *widgets, struct model *model, struct bytes list)
{
    *widgets->used -= model->outputs.size;
    outputs_clear(&model->outputs);
    for (struct bytes item; scan_next_item(&list, &item);)
        if (scan_type(item) == SCAN_OBJECT)
            outputs_add(&model->outputs, item);
    *widgets->used += model->outputs.size;
}

void widgets_add(struct widgets *widgets, const struct message *message)
{
    struct bytes id = message_field(message, "comm_id"), data = message_field(message, "data");
    struct bytes state = scan_get(data, "state");
    if (scan_type(id) != SCAN_STRING || scan_type(state) != SCAN_OBJECT)
        return;
    struct model *model = find_model(widgets, id);
    model->is_output |= scan_equals(scan_get(state, "_model_name"), "OutputModel");
    for (struct bytes key, value; scan_next_member(&state, &key, &value);) {
        if (model->is_output && scan_equals(key, "msg_id"))
            update_capture(widgets, model, value);
        if (model->is_output && scan_equals(key, "outputs"))
            replace_outputs(widgets, model, value);
        else
            store(widgets, model->state, key, value);
    }
    store_buffers(widgets, model, scan_get(data, "buffer_paths"), message);
}

struct area *widgets_capturing(const struct widgets *widgets, struct bytes request)
{
    for (size_t i = widgets->capture_count; i-- > 0;) {
        struct bytes quoted = state_of(widgets->captures[i], "\"msg_id\"");
        if (bytes_equal(bytes_first(bytes_after(quoted, 1), quoted.size - 2), request))
            return &widgets->captures[i]->area;
    }
    return NULL;
}

static void write_state(struct buffer *state, const struct model *model)
{
    const char *key;
    json_t *value;
    json_object_foreach (model->state, key, value)
        object_add_spelled(state, bytes_of(key), spelled_in(value));
    if (!model->is_output)
        return;
    AUTO_BUFFER struct buffer list = {0};
    for (size_t i = 0; i < model->outputs.count; i++)
        array_add(&list, buffer_view(&model->outputs.items[i].json));
    object_add(state, "outputs", array_view(&list));
}

static void write_model(struct buffer *json, const struct model *model)
{
    AUTO_BUFFER struct buffer buffers = {0}, state = {0};
    const char *path;
    json_t *entry;
    json_object_foreach (model->buffers, path, entry)
        array_add(&buffers, spelled_in(entry));
    if (buffers.size)
        object_add(json, "buffers", array_view(&buffers));
    static const char *const NAMES[] = {"model_module", "model_module_version", "model_name"};
    for (size_t i = 0; i < COUNT_OF(NAMES); i++) {
        AUTO_FREE char *key = xasprintf("\"_%s\"", NAMES[i]);
        object_add(json, NAMES[i], typed_or(state_of(model, key), SCAN_STRING, "null"));
    }
    write_state(&state, model);
    object_add(json, "state", object_view(&state));
}

void widgets_write(struct buffer *out, const struct widgets *widgets)
{
    AUTO_BUFFER struct buffer models = {0};
    const char *id;
    json_t *place;
    json_object_foreach (widgets->places, id, place) {
        const struct model *model = widgets->models[json_integer_value(place)];
        if (!state_of(model, "\"_model_name\"").data)
            continue;
        AUTO_BUFFER struct buffer json = {0};
        write_model(&json, model);
        object_add_spelled(&models, bytes_of(id), buffer_view(&json));
    }
    if (!models.size)
        return;
    buffer_add_text(out, "{\"" WIDGET_STATE_TYPE "\":{\"state\":");
    scan_add_strict(out, buffer_view(&models), false);
    buffer_add_text(out, ",\"version_major\":2,\"version_minor\":0}}");
}
