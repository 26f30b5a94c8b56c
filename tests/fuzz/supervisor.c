/*
 * A whole supervisor, between a client and a jail that both follow the input. A line is one of
 *
 *     client CHANNEL TYPE CONTENT[<tab>METADATA]        its id is its number among the client's
 *     jail CHANNEL TYPE PARENT CONTENT[<tab>METADATA]
 *     crash | late | settle | slow | refuse             the link closes, timers ring, the keeper
 *                                                       holds its answers back or fails a start
 */
#include "tests/fuzz/fuzz.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* A module is instrumented if its header is named here. */
#include "base/file.h"
#include "base/json_view.h"
#include "kernelhost/session/journal.h"
#include "kernelhost/session/journal_record.h"
#include "kernelhost/supervisor/approval.h"
#include "kernelhost/supervisor/cell_ending.h"
#include "kernelhost/supervisor/clients.h"
#include "kernelhost/supervisor/describe.h"
#include "kernelhost/supervisor/host_commands.h"
#include "kernelhost/supervisor/idempotency.h"
#include "kernelhost/supervisor/jail_link.h"
#include "kernelhost/supervisor/jail_notices.h"
#include "kernelhost/supervisor/lifecycle.h"
#include "kernelhost/supervisor/local_replies.h"
#include "kernelhost/supervisor/publish.h"
#include "kernelhost/supervisor/request.h"
#include "kernelhost/supervisor/requests.h"
#include "kernelhost/supervisor/running_cell.h"
#include "kernelhost/supervisor/stop_on_error.h"
#include "kernelhost/supervisor/subshells.h"
#include "kernelhost/supervisor/supervisor.h"
#include "kernelhost/supervisor/transitions.h"

#define MAX_REQUESTS 64
#define TURNS 6 /* of the loop, for all that one line sets off */

struct world {
    struct supervisor s;
    struct link *client, *jail;
    int keeper;
    bool slow, refuses, over;
    struct asked {
        struct message *message;
        unsigned replies, idles;
    } asked[MAX_REQUESTS];
    size_t count;
};

static void hear(void *owner, struct message *message)
{
    struct world *world = owner;
    REQUIRE(is_sound(message));
    REQUIRE(!bytes_contain(message->parts[PART_METADATA], "forged") ||
            message->channel == CHANNEL_IOPUB || !message_extra(message, "forged").data);
    if (message->channel == CHANNEL_HOST && !message->parent_id.size)
        REQUIRE(!bytes_equal(message->id, BYTES("jail")));
    for (struct asked *asked = world->asked; asked < world->asked + world->count; asked++) {
        if (!bytes_equal(asked->message->id, message->parent_id))
            continue;
        if (message->channel == CHANNEL_IOPUB) {
            asked->idles += message_is_status(message, "idle");
        } else if (message->channel == asked->message->channel &&
                   bytes_contain(message->type, "_reply")) {
            asked->replies++;
            if (message_is(asked->message, "execute_request") && message->channel != CHANNEL_HOST)
                REQUIRE(scan_type(message_extra(message, "state")) == SCAN_STRING && !asked->idles);
        }
    }
}

static void ignore_message(UNUSED void *owner, UNUSED struct message *message)
{
}

static void ignore_close(UNUSED void *owner, UNUSED const struct error *err)
{
}

static int link_pair(struct world *world, struct link **ours, const struct link_handlers *handlers)
{
    int pair[2];
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0);
    *ours = link_new(world->s.loop, pair[0], handlers, world);
    return pair[1];
}

static void report(struct world *world, enum keeper_request request)
{
    static const struct link_handlers deaf = {ignore_message, ignore_close};
    struct keeper_report report = {request, .status = 137};
    AUTO(descriptors_close) struct descriptors fds = {0};
    if (request <= KEEPER_REAP)
        link_free(&world->jail);
    if (request == KEEPER_START && !(report.failed = world->refuses)) {
        descriptors_add(&fds, link_pair(world, &world->jail, &deaf));
        while (fds.count < STARTED_METER) { /* the rest are at their end at once */
            int pair[2];
            REQUIRE(packet_pair(pair) == 0);
            descriptors_add(&fds, pair[0]);
            close(pair[1]);
        }
    }
    packet_send(world->keeper, &report, sizeof report, &fds);
}

static void turn(struct world *world)
{
    for (int i = 0; i < TURNS && !world->over; i++) {
        event_base_loop(world->s.loop, EVLOOP_NONBLOCK);
        world->over = event_base_got_break(world->s.loop);
        unsigned char request;
        if (!world->slow && recv(world->keeper, &request, 1, MSG_DONTWAIT) == 1 &&
            request < KEEPER_ALIVE)
            report(world, request);
    }
}

static struct bytes take_word(struct bytes *line, char separator)
{
    struct bytes word;
    return bytes_split(line, separator, &word) ? word : BYTES("");
}

static struct message *take_message(struct bytes line, bool from_jail, size_t number)
{
    struct bytes name = take_word(&line, ' '), type = take_word(&line, ' ');
    enum channel channel = 0;
    while (channel < CHANNEL_HOST && !bytes_is(name, channel_name(channel)))
        channel++;
    AUTO_BUFFER struct buffer header = {0};
    AUTO_BUFFER struct buffer parent = {0};
    buffer_printf(&header, from_jail ? "{\"msg_id\":\"jail\"" : "{\"msg_id\":\"%zu\"", number);
    buffer_add_text(&header, ",\"msg_type\":");
    scan_quote(&header, type);
    buffer_add_char(&header, '}');
    buffer_add_text(&parent, "{\"msg_id\":");
    scan_quote(&parent, from_jail ? take_word(&line, ' ') : BYTES(""));
    buffer_add_char(&parent, '}');
    struct bytes content = take_word(&line, '\t');
    struct bytes parts[] = {buffer_view(&header), buffer_view(&parent),
                            line.size ? line : BYTES("{}"), content};
    struct error err;
    return message_new(channel, parts, COUNT_OF(parts), &err);
}

static void ring(struct event *timer)
{
    if (evtimer_pending(timer, NULL))
        evtimer_add(timer, &(struct timeval){0});
}

static void follow(struct world *world, struct bytes line)
{
    struct bytes verb = take_word(&line, ' ');
    AUTO_MESSAGE struct message *message = take_message(line, bytes_is(verb, "jail"), world->count);
    if (bytes_is(verb, "client") && message && world->count < MAX_REQUESTS &&
        !message_is(message, "connect")) { /* which would open ports */
        link_send(world->client, message);
        world->asked[world->count++].message = TAKE(message);
    } else if (bytes_is(verb, "jail") && message && world->jail) {
        link_send(world->jail, message);
    } else if (bytes_is(verb, "crash")) {
        link_free(&world->jail);
    } else if (bytes_is(verb, "late")) {
        ring(world->s.deadline);
        ring(world->s.idle_timer);
    } else if (bytes_is(verb, "settle")) {
        world->s.last_arrival = 0;
        ring(world->s.settle_timer);
    }
    world->slow ^= bytes_is(verb, "slow");
    world->refuses ^= bytes_is(verb, "refuse");
    turn(world);
}

static bool check_record(UNUSED void *context, struct message *message, UNUSED uint64_t offset)
{
    REQUIRE(message->channel != CHANNEL_HOST ||
            (!message_is(message, JOURNAL_GAP) && !bytes_equal(message->id, BYTES("jail"))));
    return true;
}

/* Once the session has ended, each request that it had read has had one reply and one idle. */
static void check_ending(struct world *world)
{
    world->slow = false;
    if (!world->over)
        lifecycle_exit(&world->s.life, CAUSE_STOP);
    world->over |= world->s.life.phase == PHASE_DOWN;
    for (int i = 0; i < 4; i++)
        follow(world, BYTES("late"));
    REQUIRE(world->over && TAILQ_EMPTY(&world->s.requests));
    for (int i = 0; i < TURNS; i++)
        event_base_loop(world->s.loop, EVLOOP_NONBLOCK);
    for (const struct asked *asked = world->asked; asked < world->asked + world->count; asked++) {
        REQUIRE(asked->replies <= 1 && asked->idles <= 1);
        if (asked->message->channel <= CHANNEL_CONTROL)
            REQUIRE(asked->idles &&
                    (asked->replies || !message_is(asked->message, "execute_request")));
    }
    struct error err;
    REQUIRE(journal_read(journal_fd(world->s.journal), 0, check_record, NULL, &err) == 0);
}

static void play(struct bytes input)
{
    static const struct link_handlers listening = {hear, ignore_close};
    int keeper[2], client[2];
    REQUIRE(packet_pair(keeper) == 0 && socketpair(AF_UNIX, SOCK_STREAM, 0, client) == 0);
    struct session_config config = {
        .setup.resolved = &(struct resolved_profile){.language = "python"},
        .limits = {.max_output = 512, .idle_timeout = 60, .max_failures = 3},
        .mounts.target = SERVER_WORKSPACE,
        .owner = client[1],
        .journal = memfd_create("journal", 0),
        .keeper = keeper[1],
    };
    config.listener = config.workspace = config.snapshots = config.counter = -1;
    strings_add(&config.limits.secrets, "KEY=hunter2hunter2");
    struct world world = {.keeper = keeper[0]};
    struct error err;
    REQUIRE(supervisor_set_up(&world.s, &config, &err) == 0);
    world.client = link_new(world.s.loop, client[0], &listening, &world);
    report(&world, KEEPER_START);
    turn(&world);
    REQUIRE(world.s.link);
    while (input.size && !world.over)
        follow(&world, take_line(&input));
    check_ending(&world);
}

/* libFuzzer's coverage, under the names that the linker gives its bounds. */
extern char COUNTERS[] __asm__("__start___sancov_cntrs");
extern char COUNTERS_END[] __asm__("__stop___sancov_cntrs");

__attribute__((no_sanitize("address"))) static void copy(volatile char *to, const char *from,
                                                         size_t size)
{
    while (size--)
        *to++ = *from++;
}

/* A supervisor frees nothing at its end, so each gets a process, which hands its coverage back. */
FUZZ_TARGET(dispatch)
{
    size_t size = (uintptr_t)COUNTERS_END - (uintptr_t)COUNTERS;
    char *shared = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pid_t child = fork();
    if (child == 0) {
        play(input);
        copy(shared, COUNTERS, size);
        _exit(0);
    }
    int status;
    REQUIRE(TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child && status == 0);
    copy(COUNTERS, shared, size);
    munmap(shared, size);
}

static bool keep_last(void *last, struct message *message, UNUSED uint64_t offset)
{
    REQUIRE(is_sound(message));
    message_release(last);
    *(struct message **)last = message_retain(message);
    return true;
}

/* Whatever is in the file, what is appended to it can be read. */
FUZZ_TARGET(journal)
{
    int fd = memfd_create("journal", 0);
    file_write_fd(fd, input);
    AUTO_MESSAGE struct message *last = NULL;
    struct error err;
    AUTO(journal_close) struct journal *journal = journal_open(fd, MIB, keep_last, &last, &err);
    AUTO_MESSAGE struct message *added = message_make(CHANNEL_HOST, "x", "", NULL, BYTES("{}"));
    if (journal)
        REQUIRE(journal_append(journal, added, false, &err) == 0 &&
                journal_read(fd, 0, keep_last, &last, &err) == 0 && same_message(last, added));
}
