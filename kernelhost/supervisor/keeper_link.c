#include "kernelhost/supervisor/keeper_link.h"

#include <poll.h>
#include <unistd.h>

#include "base/timer.h"

#define COUNT_TIMEOUT_MS 1000

static int tell(const struct supervisor *s, enum keeper_request request,
                const struct descriptors *fds)
{
    return packet_send(s->config->keeper, &(unsigned char){request}, 1, fds);
}

void keeper_link_ask(struct supervisor *s, enum keeper_request request)
{
    tell(s, request, NULL);
}

int keeper_link_start_policy(void *s, const struct descriptors *fds)
{
    return tell(s, KEEPER_POLICY, fds);
}

/* While the keeper is late the last count stands, and it is not waited for twice. */
struct process_list keeper_link_count(void *context, bool careful)
{
    struct supervisor *s = context;
    struct pollfd answer = {s->config->counter, POLLIN, 0};
    struct keeper_count count = {careful};
    bool asks = !s->count_is_late;
    if (asks && packet_send(answer.fd, &count, sizeof count, NULL) < 0)
        return s->processes;
    s->count_is_late = TEMP_FAILURE_RETRY(poll(&answer, 1, asks ? COUNT_TIMEOUT_MS : 0)) <= 0;
    if (!s->count_is_late && packet_receive(answer.fd, &count, sizeof count, NULL) == sizeof count)
        s->processes = count.processes;
    return s->processes;
}

static void on_pulse(UNUSED int fd, UNUSED short what, void *s)
{
    tell(s, KEEPER_ALIVE, NULL);
}

void keeper_link_set_up(struct supervisor *s)
{
    timer_start(event_new(s->loop, -1, EV_PERSIST, on_pulse, s), KEEPER_PULSE);
}
