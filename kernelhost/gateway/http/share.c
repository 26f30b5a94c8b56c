/* Charging requests to their client's share: their memory, their time, and their work on
 * threads. */
#include "base/clock.h"
#include "kernelhost/gateway/http/exchange.h"

#define SHORT_JOBS 4
#define LONG_JOBS 1

#define SHARED_FOR 1.0 /* after another client was served */
#define BURST 0.002    /* of turns that may be taken ahead of their time */

#define UPLOAD_WEIGHT MIB
#define VALUE_WEIGHT 256 /* of a parsed JSON value; an empty object comes close */

void share_init(struct share *share, struct thread_pool *pool)
{
    *share = (struct share){.connections = TAILQ_HEAD_INITIALIZER(share->connections)};
    job_queue_init(&share->short_jobs, pool, JOB_SHORT, SHORT_JOBS);
    job_queue_init(&share->long_jobs, pool, JOB_LONG, LONG_JOBS);
}

void request_discard(struct request *request, struct buffer *buffer)
{
    if (buffer->size >= MIB && !exchange_of(request)->http->draining)
        job_queue_add(&request->share->short_jobs, free, NULL, buffer_take(buffer));
    buffer_free(buffer);
}

bool exchange_weigh(struct exchange *exchange)
{
    struct share *share = exchange->request.share;
    share->buffered -= exchange->weight;
    exchange->weight = exchange->request.body.size + exchange->parsed + exchange->reply.size +
                       exchange->backlog.size + exchange->kept +
                       (exchange_streams_body(exchange) ? UPLOAD_WEIGHT : 0);
    share->buffered += exchange->weight;
    return share->buffered <= SHARE_MAX_BUFFERED;
}

void exchange_count_as_served(const struct exchange *exchange)
{
    struct http *http = exchange->http;
    if (!exchange->request.token || http->served == exchange->request.share)
        return;
    http->changed_hands = http->served ? clock_now() : 0;
    http->served = exchange->request.share;
}

double request_take_turn(const struct request *request, double length)
{
    struct share *share = request->share;
    double now = clock_now();
    if (!request->token || now - exchange_of(request)->http->changed_hands > SHARED_FOR)
        return 0;
    double begins = MAX(share->paced_until, now);
    share->paced_until = begins + length;
    return MAX(begins - now - BURST, 0);
}

/* Counted before any parser is let near it, since a tree can take a hundred times its text. */
bool exchange_weigh_as_json(struct exchange *exchange)
{
    struct bytes body = buffer_view(&exchange->request.body);
    size_t values = 0;
    bool quoted = false;
    if (bytes_start_with(body, "--"))
        return true; /* a multipart form */
    for (size_t i = 0, depth = 0; i < body.size && values <= REQUEST_MAX_VALUES; i++) {
        char c = body.data[i];
        if (c == '"') {
            quoted = !quoted;
        } else if (quoted) {
            i += c == '\\';
        } else if (c == '[' || c == '{') {
            values++;
            depth++;
            exchange->depth = MAX(exchange->depth, depth);
        } else {
            values += c == ',';
            depth -= depth && (c == ']' || c == '}');
        }
    }
    exchange->parsed = body.size + values * VALUE_WEIGHT;
    return values <= REQUEST_MAX_VALUES;
}

bool request_charge(struct request *request, size_t size)
{
    exchange_of(request)->kept = size;
    return exchange_weigh(exchange_of(request));
}

struct long_job {
    const atomic_bool *abandoned;
    job_step *work, *done;
    void *job;
};

static void work_if_wanted(void *argument)
{
    const struct long_job *job = argument;
    if (!*job->abandoned)
        job->work(job->job);
}

static void on_worked(void *argument)
{
    AUTO_FREE struct long_job *job = argument;
    job->done(job->job);
}

void request_work(struct request *request, job_step *work, job_step *done, void *job)
{
    struct long_job *queued = xmalloc(sizeof *queued);
    *queued = (struct long_job){request_abandoned(request), work, done, job};
    job_queue_add(&request->share->long_jobs, work_if_wanted, on_worked, queued);
}

const atomic_bool *request_abandoned(const struct request *request)
{
    exchange_watch_hangup(exchange_of(request));
    return &exchange_of(request)->abandoned;
}
