#include "notebooks/json_object.h"

void object_add_spelled(struct buffer *object, struct bytes key, struct bytes value)
{
    if (object->size)
        object->data[object->size - 1] = ',';
    else
        buffer_add_char(object, '{');
    buffer_reserve(object, key.size + value.size + 2);
    buffer_add_bytes(object, key);
    buffer_add_char(object, ':');
    buffer_add_bytes(object, value);
    buffer_add_char(object, '}');
}

void object_add(struct buffer *object, const char *key, struct bytes value)
{
    AUTO_BUFFER struct buffer quoted = {0};
    scan_quote(&quoted, bytes_of(key));
    object_add_spelled(object, buffer_view(&quoted), value);
}

void object_add_text(struct buffer *object, const char *key, struct bytes text)
{
    AUTO_BUFFER struct buffer quoted = {0};
    scan_quote(&quoted, text);
    object_add(object, key, buffer_view(&quoted));
}

void object_set(struct buffer *object, const char *key, struct bytes value)
{
    struct buffer changed = {0};
    scan_set(&changed, object_view(object), key, value);
    buffer_free(object);
    *object = changed;
}

struct bytes object_view(const struct buffer *object)
{
    return object->size ? buffer_view(object) : BYTES("{}");
}

struct bytes typed_or(struct bytes value, enum scan_type type, const char *fallback)
{
    return scan_type(value) == type ? value : bytes_of(fallback);
}

void array_add(struct buffer *array, struct bytes value)
{
    if (array->size)
        array->data[array->size - 1] = ',';
    else
        buffer_add_char(array, '[');
    buffer_add_bytes(array, value);
    buffer_add_char(array, ']');
}

struct bytes array_view(const struct buffer *array)
{
    return array->size ? buffer_view(array) : BYTES("[]");
}
