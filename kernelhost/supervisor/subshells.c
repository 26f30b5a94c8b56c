#include "kernelhost/supervisor/subshells.h"

#include "base/json_view.h"

#define MAX_SUBSHELLS 1024

struct bytes subshells_lane(const struct message *message)
{
    struct bytes id = scan_get(message->parts[PART_HEADER], "subshell_id");
    return scan_type(id) == SCAN_STRING ? id : NO_BYTES;
}

static char **find(const struct strings *known, struct bytes id)
{
    for (size_t i = 0; i < known->count; i++)
        if (bytes_is(id, known->items[i]))
            return &known->items[i];
    return NULL;
}

struct message *subshells_address(const struct supervisor *s, struct message *message)
{
    struct bytes id = subshells_lane(message);
    return !id.data || find(&s->subshells, id)
               ? message_retain(message)
               : message_with_member(message, PART_HEADER, "subshell_id", NO_BYTES);
}

void subshells_follow(const struct request *request, const struct message *reply)
{
    struct strings *known = &request->supervisor->subshells;
    if (message_is(reply, "create_subshell_reply")) {
        struct bytes id = message_field(reply, "subshell_id");
        if (id.size <= MESSAGE_MAX_NAME && known->count < MAX_SUBSHELLS)
            strings_adopt(known, bytes_dup(id));
    } else if (message_is(reply, "delete_subshell_reply")) {
        char **gone = find(known, message_field(request->message, "subshell_id"));
        if (gone) {
            free(*gone);
            *gone = known->items[--known->count];
            known->items[known->count] = NULL;
        }
    }
}
