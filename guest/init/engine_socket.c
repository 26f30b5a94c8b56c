#include "guest/init/engine_socket.h"

#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "protocol/frame.h"

#define TICKET_SIZE sizeof(uint64_t)
#define MAX_WAITING (2 * FRAME_MAX)
#define MAX_ATTACHMENT (2 * FRAME_MAX)

static int send_packet(int socket, const struct message *message)
{
    AUTO_BUFFER struct buffer packet = {0};
    buffer_add(&packet, &(uint64_t){0}, TICKET_SIZE);
    frame_encode(&packet, message);
    if (packet.size <= ENGINE_SOCKET_INLINE_MAX)
        return packet_send(socket, packet.data, packet.size, NULL);

    AUTO_CLOSE int file = memfd_create("message", MFD_CLOEXEC);
    if (file < 0 || file_write_fd(file, bytes_after(buffer_view(&packet), TICKET_SIZE)) < 0)
        return -1;
    return packet_send(socket, packet.data, TICKET_SIZE, &(struct descriptors){{file}, 1});
}

static void send_waiting(UNUSED int fd, UNUSED short what, void *argument)
{
    struct engine_socket *box = argument;
    for (struct message *next; (next = message_queue_at(&box->waiting, 0));) {
        if (send_packet(box->ours, next) < 0) {
            if (errno == EAGAIN) {
                event_add(box->writable, NULL);
                return;
            }
            log_error("init", "cannot pass a message to the engine: %s", strerror(errno));
        }
        AUTO_MESSAGE struct message *sent = message_queue_pop(&box->waiting);
    }
}

int engine_socket_open(struct engine_socket *box, struct event_base *loop, struct error *err)
{
    int pair[2];
    if (packet_pair(pair) < 0 || fcntl(pair[0], F_SETFL, O_NONBLOCK) < 0)
        return error_system(err, "cannot make a socket for the engine");
    *box = (struct engine_socket){.ours = pair[0], .theirs = pair[1]};
    box->writable = event_new(loop, box->ours, EV_WRITE, send_waiting, box);
    return 0;
}

void engine_socket_send(struct engine_socket *box, struct message *message)
{
    if (box->waiting.size > MAX_WAITING) {
        log_error("init", "dropped a %.*s: the engine is not reading", BYTES_ARG(message->type));
        return;
    }
    message_queue_push(&box->waiting, message);
    if (box->waiting.count == 1)
        send_waiting(-1, 0, box);
}

void engine_socket_recall(struct engine_socket *box)
{
    message_queue_free(&box->waiting);
    while (recv(box->theirs, &(char){0}, 1, MSG_DONTWAIT) > 0)
        continue;
}

bool engine_socket_receive(struct engine_socket *box, uint64_t *ticket, struct buffer *frames,
                           struct descriptors *attached)
{
    char packet[ENGINE_SOCKET_INLINE_MAX];
    ssize_t size = packet_receive(box->ours, packet, sizeof packet, attached);
    if (size < (ssize_t)TICKET_SIZE)
        return false;
    memcpy(ticket, packet, TICKET_SIZE);
    buffer_add(frames, packet + TICKET_SIZE, (size_t)size - TICKET_SIZE);

    /* A pipe or a socket could block init for good, and neither can seek. */
    if (size == TICKET_SIZE && attached->count && lseek(attached->fds[0], 0, SEEK_SET) == 0 &&
        file_read_fd(attached->fds[0], MAX_ATTACHMENT, frames) < 0)
        buffer_truncate(frames, 0);
    return true;
}
