/*
 * A kernel's WebSocket, relayed to a link of its own to the supervisor.
 *
 * Each side stops being read while the other has a backlog, so a slow client holds back only its
 * own link. A client with a session_id attaches under that name: the supervisor then keeps its
 * messages until a pong shows that the client has read them, and sends the rest again when it
 * comes back, even to another gateway process.
 */
#include "base/json_view.h"
#include "kernelhost/gateway/dialects/jupyter/client_limits.h"
#include "kernelhost/gateway/dialects/jupyter/jupyter.h"
#include "kernelhost/gateway/sessions/files.h"
#include "protocol/link.h"
#include "protocol/pending_requests.h"
#include "protocol/websocket.h"

#define MAX_BACKLOG (256 * KIB) /* each way; one message may exceed it */
#define MAX_UNREAD_ANSWERS 4096 /* that are made here, and so are not held back by the link */
#define SMALL_MESSAGE (64 * KIB)
#define MAX_CLIENT_NAME 128
#define LARGE_OUTPUTS "large-outputs"

struct channels {
    LIST_ENTRY(channels) peers;
    struct request *request;
    struct gateway_session *session;
    char *name; /* NULL for a client that wants no replay */
    enum framing framing;
    struct client_limits limits;
    bool owes_warning; /* that its files will be erased */

    struct websocket *websocket; /* NULL until the upgrade */
    struct link *link;           /* NULL while the session has ended */
    uint64_t relayed;            /* messages from links */
    uint64_t attached_at;        /* that count when this link was made */
    struct unanswered unanswered;
    unsigned unread_answers;

    struct event *second; /* pending while `paced` counts */
    unsigned paced;

    /* The last notice. It waits while the output that it is about is being saved. */
    struct message *cause;
    char *notice, *path;
    struct upload *saving;
};

LIST_HEAD(channels_list, channels);

void *channels_start(UNUSED struct gateway *gateway)
{
    return xcalloc(1, sizeof(struct channels_list));
}

static void channels_free(void *owner)
{
    struct channels *channels = owner;
    LIST_REMOVE(channels, peers);
    if (channels->saving)
        upload_abandon(channels->saving);
    websocket_free(&channels->websocket);
    link_free(&channels->link);
    event_free(channels->second);
    unanswered_free(&channels->unanswered);
    message_release(&channels->cause);
    channels->session->connections--;
    session_release(&channels->session);
    request_end(channels->request);
    free(channels->name);
    free(channels->notice);
    free(channels->path);
    free(channels);
}

/* Towards the client. */

static void regulate(void *owner)
{
    struct channels *channels = owner;
    if (channels->link)
        link_pause(channels->link,
                   !channels->websocket || websocket_backlog(channels->websocket) > MAX_BACKLOG ||
                       channels->saving ||
                       (channels->limits.rate && channels->paced >= channels->limits.rate));
}

static bool send_if_it_fits(struct channels *channels, const struct message *message)
{
    const struct client_limits *limits = &channels->limits;
    bool binary = framing_is_binary(channels->framing, message);
    AUTO_BUFFER struct buffer payload = {0};
    framing_encode(&payload, channels->framing, message);
    if ((binary && limits->text_only) ||
        (limits->max_message && payload.size >= limits->max_message))
        return false;
    websocket_send(channels->websocket, buffer_view(&payload), binary);
    return true;
}

/* For a message that is made here. */
static void answer(void *owner, struct message *message)
{
    struct channels *channels = owner;
    if (++channels->unread_answers > MAX_UNREAD_ANSWERS)
        websocket_close(channels->websocket, WEBSOCKET_FORBIDDEN, "The client is not reading.");
    send_if_it_fits(channels, message);
}

/* On the stderr of the request that `beside` belongs to, or of none. */
static void tell(struct channels *channels, const struct message *beside, const char *sentence)
{
    AUTO_FREE char *line = xasprintf("[kernelhost] %s\n", sentence);
    AUTO_BUFFER struct buffer quoted = {0};
    scan_quote(&quoted, bytes_of(line));
    AUTO_MESSAGE struct message *stream =
        message_makef(CHANNEL_IOPUB, "stream", unanswered_session(&channels->unanswered), NULL,
                      "{\"name\":\"stderr\",\"text\":%s}", quoted.data);
    AUTO_MESSAGE struct message *parented =
        message_with(stream, PART_PARENT, beside ? beside->parts[PART_PARENT] : BYTES("{}"));
    answer(channels, parented);
}

static void on_saved(void *owner, UNUSED uint64_t size, UNUSED bool replaced,
                     const struct error *err)
{
    struct channels *channels = owner;
    AUTO_FREE char *sentence =
        err ? xasprintf("%s It could not be saved: %s", channels->notice, err->text)
            : xasprintf("%s It is saved as %s.", channels->notice, channels->path);
    channels->saving = NULL;
    tell(channels, channels->cause, sentence);
    regulate(channels);
}

static void save_original(struct channels *channels, const struct split_message *split)
{
    static const struct upload_handlers HANDLERS = {.done = on_saved};
    struct error err;
    free(channels->path);
    channels->path = xasprintf(LARGE_OUTPUTS "/%.8s.%s", uuid_new().text, split->suffix);
    channels->saving = upload_start(channels->session, channels->request->token, channels->path,
                                    split->original.size, &HANDLERS, channels, &err);
    if (!channels->saving) {
        on_saved(channels, 0, false, &err);
        return;
    }
    upload_write(channels->saving, buffer_view(&split->original));
    upload_finish(channels->saving);
}

static void send_fitted(struct channels *channels, const struct message *message)
{
    AUTO_SPLIT_MESSAGE struct split_message split = {0};
    fit(&channels->limits, message, &split);
    for (size_t i = 0; i < split.messages.count; i++)
        send_if_it_fits(channels, message_queue_at(&split.messages, i));
    if (!split.notice)
        return;
    bool repeated = channels->cause && same(channels->notice, split.notice) &&
                    bytes_equal(channels->cause->parent_id, message->parent_id);
    message_release(&channels->cause);
    free(channels->notice);
    channels->cause = message_retain(message_queue_at(&split.messages, 0));
    channels->notice = TAKE(split.notice);
    if (split.suffix)
        save_original(channels, &split);
    else if (!repeated)
        tell(channels, message, channels->notice);
}

static void warn(struct channels *channels, const struct message *message)
{
    const char *notice = blank_widget_notice(&channels->limits, message);
    if (notice)
        tell(channels, message, notice);
    if (!channels->owes_warning || !message_is(message, "execute_reply") ||
        !bytes_contain(message_extra(message, "files"), "{"))
        return;
    channels->owes_warning = false;
    tell(channels, message,
         "Files that this kernel saves are on the server, not in JupyterLab's folders, and are "
         "erased when the kernel is shut down or JupyterLab stops. A server with --tenant-folder "
         "keeps them.");
}

static void on_second(UNUSED int fd, UNUSED short what, void *owner)
{
    ((struct channels *)owner)->paced = 0;
    regulate(owner);
}

static void on_kernel_message(void *owner, struct message *message)
{
    struct channels *channels = owner;
    if (message->channel == CHANNEL_HOST)
        return;
    unanswered_hear(&channels->unanswered, message);
    warn(channels, message);
    if (!send_if_it_fits(channels, message))
        send_fitted(channels, message);
    if (channels->name)
        websocket_mark(channels->websocket, ++channels->relayed);
    if (channels->limits.rate && channels->paced++ == 0)
        event_add(channels->second, &(struct timeval){1});
    regulate(channels);
}

/* The socket stays open after an idle expiry, and the client's next message wakes the session. */
static void on_link_closed(void *owner, UNUSED const struct error *err)
{
    struct channels *channels = owner;
    bool deleted = channels->session->deleted;
    link_free(&channels->link);
    websocket_pause(channels->websocket, false);
    unanswered_fail(&channels->unanswered,
                    deleted ? "The session was deleted."
                            : "The session ended, or this client fell too far behind its output.",
                    answer, channels);
    if (!deleted)
        return;
    AUTO_MESSAGE struct message *dead =
        message_make(CHANNEL_IOPUB, "status", unanswered_session(&channels->unanswered), NULL,
                     BYTES("{\"execution_state\":\"dead\"}"));
    answer(channels, dead);
    websocket_close(channels->websocket, WEBSOCKET_NORMAL, "The session was deleted.");
}

static void on_client_drained(void *owner)
{
    ((struct channels *)owner)->unread_answers = 0;
    regulate(owner);
}

/* Towards the supervisor. */

static void on_link_drained(void *owner)
{
    struct channels *channels = owner;
    if (channels->websocket)
        websocket_pause(channels->websocket, false);
}

static int attach(struct channels *channels, struct error *err)
{
    static const struct link_handlers HANDLERS = {
        .message = on_kernel_message, .closed = on_link_closed, .drained = on_link_drained};
    int socket = session_open_socket(channels->session, err);
    if (socket < 0)
        return -1;
    channels->link = link_new(channels->session->gateway->loop, socket, &HANDLERS, channels);
    channels->attached_at = channels->relayed;

    AUTO_BUFFER struct buffer name = {0};
    if (channels->name) {
        buffer_add_text(&name, ",\"name\":");
        scan_quote(&name, bytes_of(channels->name));
    }
    AUTO_MESSAGE struct message *message = message_makef(
        CHANNEL_HOST, "attach", "", NULL, "{\"iopub\":\"all\"%s}", buffer_view(&name).data);
    link_send(channels->link, message);
    regulate(channels);
    return 0;
}

static void on_client_message(void *owner, struct bytes payload)
{
    struct channels *channels = owner;
    struct error err;
    AUTO_MESSAGE struct message *message = framing_decode(channels->framing, payload, &err);
    if (!message) {
        AUTO_FREE char *sentence = xasprintf("A message was ignored, because %s.", err.text);
        tell(channels, NULL, sentence);
        return;
    }
    if (message->channel == CHANNEL_IOPUB)
        return;
    /* The gateway may hear of an expiry before this link does. */
    if (channels->session->state == SESSION_ENDED && channels->unanswered.count == 0)
        link_free(&channels->link);
    unanswered_add(&channels->unanswered, message, NO_BYTES);
    if (channels->link || (!channels->session->deleted && attach(channels, &err) == 0)) {
        AUTO_MESSAGE struct message *fitted =
            fit_request(&channels->limits, message, channels->owes_warning);
        link_send(channels->link, fitted);
        websocket_pause(channels->websocket, link_backlog(channels->link) > MAX_BACKLOG);
    } else if (channels->session->deleted) {
        on_link_closed(channels, NULL);
    } else {
        unanswered_fail(&channels->unanswered, err.text, answer, channels);
    }
}

/* A tenant that is too heavy must still be able to interrupt, and to answer a prompt. */
static bool on_client_holding(void *owner, size_t size)
{
    return request_charge(((struct channels *)owner)->request, size) || size <= SMALL_MESSAGE;
}

static void on_client_passed(void *owner, uint64_t mark)
{
    struct channels *channels = owner;
    if (!channels->link || mark <= channels->attached_at)
        return;
    AUTO_MESSAGE struct message *ack =
        message_makef(CHANNEL_HOST, "ack", "", NULL, "{\"count\":%ju}",
                      (uintmax_t)(mark - channels->attached_at));
    link_send(channels->link, ack);
    websocket_pause(channels->websocket, link_backlog(channels->link) > MAX_BACKLOG);
}

/* A client may send a request and close at once, or close just after its last pong. */
static void on_client_closed(void *owner, UNUSED unsigned code)
{
    struct channels *channels = owner;
    if (channels->link)
        link_flush(channels->link, 0);
    channels_free(channels);
}

/* Clients stop reconnecting after a 1001, so a server that is stopping does not use it. */
static void on_cut(void *owner)
{
    struct channels *channels = owner;
    bool revoked = channels->request->token->revoked;
    if (channels->websocket)
        websocket_close_now(channels->websocket,
                            revoked ? WEBSOCKET_FORBIDDEN : WEBSOCKET_SERVER_TROUBLE,
                            revoked ? "The token is no longer valid." : "The server is stopping.");
    channels_free(channels);
}

/* The handshake. */

static void on_upgraded(void *owner, int socket, struct bytes early)
{
    static const struct websocket_handlers HANDLERS = {on_client_message, on_client_passed,
                                                       on_client_drained, on_client_closed,
                                                       on_client_holding};
    struct channels *channels = owner;
    struct bufferevent *stream =
        bufferevent_socket_new(channels->session->gateway->loop, socket, 0);
    channels->websocket = websocket_new(stream, WEBSOCKET_SERVER, early, &HANDLERS, channels);
    regulate(channels);
}

/* A client that comes back has given up its old socket, whether or not we have noticed. */
static void replace_namesake(struct channels_list *list, const struct gateway_session *session,
                             const char *name)
{
    struct channels *other;
    LIST_FOREACH (other, list, peers) {
        if (other->session == session && other->name && same(other->name, name)) {
            on_client_closed(other, WEBSOCKET_LOST);
            return;
        }
    }
}

static bool offers_v1(const struct request *request)
{
    AUTO_FREE char *offers = request_header_list(request, "Sec-WebSocket-Protocol");
    struct bytes rest = bytes_of(offers), offer;
    while (bytes_split(&rest, ',', &offer))
        if (bytes_is(bytes_trim(offer), FRAMING_V1_NAME))
            return true;
    return false;
}

/* RFC 6455, 4.2.1. A key or a version that is given twice becomes a list, and so is refused. */
static bool is_handshake(const struct request *request, const char *key)
{
    AUTO_FREE char *upgrade = request_header_list(request, "Upgrade");
    AUTO_FREE char *connection = request_header_list(request, "Connection");
    AUTO_FREE char *version = request_header_list(request, "Sec-WebSocket-Version");
    return same(request->method, "GET") && !request->is_old && request_header(request, "Host") &&
           websocket_lists(bytes_of(upgrade), "websocket") &&
           websocket_lists(bytes_of(connection), "upgrade") && same(version, "13") &&
           websocket_key_valid(bytes_of(key));
}

static bool check_handshake(struct request *request, const char *key)
{
    const char *name = request_query(request, "session_id");
    if (!is_handshake(request, key)) {
        request_add_header(request, "Sec-WebSocket-Version", "13");
        request_refuse(request, 400, "not_websocket", "This address takes a WebSocket.");
    } else if (name && strlen(name) > MAX_CLIENT_NAME) {
        request_refuse(request, 400, "bad_request", "A session_id has at most %d characters.",
                       MAX_CLIENT_NAME);
    } else {
        return true;
    }
    return false;
}

void channels_open(struct request *request)
{
    static const struct request_handlers HANDLERS = {.gone = on_cut, .upgraded = on_upgraded};
    struct gateway_session *session = kernel_find(request, request->captures[0]);
    if (!session)
        return;
    AUTO_FREE char *key = request_header_list(request, "Sec-WebSocket-Key");
    if (!check_handshake(request, key))
        return;
    const char *name = request_query(request, "session_id");
    if (name)
        replace_namesake(request->dialect_state, session, name);

    struct channels *channels = xmalloc(sizeof *channels);
    *channels = (struct channels){
        .request = request,
        .session = session,
        .name = name && *name ? xstrdup(name) : NULL,
        .framing = offers_v1(request) ? FRAMING_V1 : FRAMING_LEGACY,
    };
    struct error err;
    if (attach(channels, &err) < 0) {
        free(channels->name);
        free(channels);
        request_fail(request, &err);
        return;
    }
    channels->limits = client_limits_of(request_header(request, "User-Agent"), channels->framing);
    channels->owes_warning = channels->limits.deletes_kernels && session->resolved &&
                             !session->resolved->profile->tenant_folder;
    channels->second = evtimer_new(request->gateway->loop, on_second, channels);
    session_retain(session)->connections++;
    LIST_INSERT_HEAD((struct channels_list *)request->dialect_state, channels, peers);

    request_add_header(request, "Upgrade", "websocket");
    request_add_header(request, "Sec-WebSocket-Accept", websocket_accept(key).text);
    if (channels->framing == FRAMING_V1)
        request_add_header(request, "Sec-WebSocket-Protocol", FRAMING_V1_NAME);
    request_follow(request, &HANDLERS, channels);
    request_upgrade(request);
}
