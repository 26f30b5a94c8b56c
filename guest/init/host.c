#include "guest/init/host.h"

#include "base/json_view.h"

#define MAX_BACKLOG (256 * KIB)

void host_say(struct host *host, enum channel channel, const char *type,
              const struct message *parent, const char *format, ...)
{
    AUTO_BUFFER struct buffer content = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&content, format, arguments);
    va_end(arguments);
    AUTO_MESSAGE struct message *message =
        message_make(channel, type, host->session, parent, buffer_view(&content));
    link_send(host->link, message);
}

static char *reply_type(const struct message *request)
{
    AUTO_FREE char *stem = bytes_dup(request->type);
    if (ends_with(stem, "_request"))
        *strrchr(stem, '_') = '\0';
    return xasprintf("%s_reply", stem);
}

struct message *reply_ok(const struct host *host, const struct message *request,
                         const char *members)
{
    AUTO_FREE char *type = reply_type(request);
    return message_makef(request->channel, type, host->session, request, "{\"status\":\"ok\"%s}",
                         members);
}

struct message *reply_error(const struct host *host, const struct message *request,
                            const struct error *err)
{
    AUTO_FREE char *type = reply_type(request);
    AUTO_BUFFER struct buffer text = {0};
    scan_quote(&text, bytes_of(err->text));
    return message_makef(
        request->channel, type, host->session, request,
        "{\"status\":\"error\",\"ename\":\"Error\",\"evalue\":%s,\"traceback\":[]}", text.data);
}

bool host_congested(const struct host *host)
{
    return link_backlog(host->link) > MAX_BACKLOG;
}

void environment_update(struct strings *environment, struct bytes object)
{
    for (struct bytes rest = object, key, value; scan_next_member(&rest, &key, &value);) {
        AUTO_FREE char *name = scan_dup(key), *text = scan_dup(value);
        if (!name || !text)
            continue;
        char *entry = xasprintf("%s=%s", name, text);
        size_t i = 0;
        while (i < environment->count &&
               strncmp(environment->items[i], entry, strlen(name) + 1) != 0)
            i++;
        if (i == environment->count) {
            strings_adopt(environment, entry);
        } else {
            free(environment->items[i]);
            environment->items[i] = entry;
        }
    }
}
