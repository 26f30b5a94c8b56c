#include "base/thread_pool.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

#define MAX_THREADS 64
#define MAX_LONG_THREADS 4
#define LONG_NICENESS 10
#define OWN_WIDTH 4

struct task {
    job_step *work, *done;
    void *job;
    struct job_queue *queue;
    STAILQ_ENTRY(task) next;
};

/* The threads for one length of job. */
struct crew {
    struct thread_pool *pool;
    pthread_t threads[MAX_THREADS];
    size_t count, most;
    size_t admitted; /* jobs that are ready, running or finished; the loop's alone */
    int niceness;
    pthread_cond_t wanted;
    struct tasks ready;
};

struct thread_pool {
    struct job_queue own;
    int bell;
    struct event *rung;

    pthread_mutex_t lock; /* over the lists that follow, and `ending` */
    struct crew crews[JOB_LONG + 1];
    struct tasks finished;
    bool ending;
};

static struct task *pop(struct tasks *tasks)
{
    struct task *task = STAILQ_FIRST(tasks);
    if (task)
        STAILQ_REMOVE_HEAD(tasks, next);
    return task;
}

static void perform(struct thread_pool *pool, struct task *task)
{
    if (task->work)
        task->work(task->job);
    pthread_mutex_lock(&pool->lock);
    STAILQ_INSERT_TAIL(&pool->finished, task, next);
    pthread_mutex_unlock(&pool->lock);
    eventfd_write(pool->bell, 1);
}

/* NULL when the pool ends. */
static struct task *await_task(struct crew *crew)
{
    struct task *task;
    pthread_mutex_lock(&crew->pool->lock);
    while (!(task = pop(&crew->ready)) && !crew->pool->ending)
        pthread_cond_wait(&crew->wanted, &crew->pool->lock);
    pthread_mutex_unlock(&crew->pool->lock);
    return task;
}

static void *run_thread(void *argument)
{
    struct crew *crew = argument;
    if (crew->niceness) /* on Linux each thread has its own */
        setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + crew->niceness);
    for (struct task *task; (task = await_task(crew));)
        perform(crew->pool, task);
    return NULL;
}

/* Signals are for the loop's thread. */
static void add_thread(struct crew *crew)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    crew->count += pthread_create(&crew->threads[crew->count], NULL, run_thread, crew) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static void admit_next(struct job_queue *queue)
{
    struct thread_pool *pool = queue->pool;
    struct crew *crew = &pool->crews[queue->length];
    struct task *task = queue->room ? pop(&queue->waiting) : NULL;
    if (!task)
        return;
    queue->room--;
    if (++crew->admitted > crew->count && crew->count < crew->most)
        add_thread(crew);
    if (crew->count == 0) {
        perform(pool, task); /* the machine has no thread to give: late is better than never */
        return;
    }
    pthread_mutex_lock(&pool->lock);
    STAILQ_INSERT_TAIL(&crew->ready, task, next);
    pthread_mutex_unlock(&pool->lock);
    pthread_cond_signal(&crew->wanted);
}

static void on_rung(int bell, UNUSED short what, void *argument)
{
    struct thread_pool *pool = argument;
    struct tasks finished = STAILQ_HEAD_INITIALIZER(finished);
    eventfd_t count;
    eventfd_read(bell, &count);
    pthread_mutex_lock(&pool->lock);
    STAILQ_CONCAT(&finished, &pool->finished);
    pthread_mutex_unlock(&pool->lock);
    for (struct task *task; (task = pop(&finished)); free(task)) {
        pool->crews[task->queue->length].admitted--;
        task->queue->room++;
        admit_next(task->queue);
        if (task->done)
            task->done(task->job);
    }
}

static void crew_init(struct crew *crew, struct thread_pool *pool, size_t most, int niceness)
{
    *crew = (struct crew){
        .pool = pool,
        .most = most,
        .niceness = niceness,
        .wanted = PTHREAD_COND_INITIALIZER,
        .ready = STAILQ_HEAD_INITIALIZER(crew->ready),
    };
}

struct thread_pool *thread_pool_new(struct event_base *loop, struct error *err)
{
    int bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (bell < 0) {
        error_system(err, "cannot make an event descriptor");
        return NULL;
    }
    struct thread_pool *pool = xmalloc(sizeof *pool);
    *pool = (struct thread_pool){
        .bell = bell,
        .rung = event_new(loop, bell, EV_READ | EV_PERSIST, on_rung, pool),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .finished = STAILQ_HEAD_INITIALIZER(pool->finished),
    };
    crew_init(&pool->crews[JOB_SHORT], pool, MAX_THREADS, 0);
    crew_init(&pool->crews[JOB_LONG], pool, MAX_LONG_THREADS, LONG_NICENESS);
    job_queue_init(&pool->own, pool, JOB_SHORT, OWN_WIDTH);
    event_add(pool->rung, NULL);
    return pool;
}

void thread_pool_free(struct thread_pool **variable)
{
    struct thread_pool *pool = *variable;
    if (!pool)
        return;
    while (pool->crews[JOB_SHORT].admitted || pool->crews[JOB_LONG].admitted) {
        poll(&(struct pollfd){pool->bell, POLLIN, 0}, 1, -1);
        on_rung(pool->bell, 0, pool);
    }
    pthread_mutex_lock(&pool->lock);
    pool->ending = true;
    pthread_mutex_unlock(&pool->lock);
    for (struct crew *crew = pool->crews; crew < pool->crews + COUNT_OF(pool->crews); crew++) {
        pthread_cond_broadcast(&crew->wanted);
        for (size_t i = 0; i < crew->count; i++)
            pthread_join(crew->threads[i], NULL);
    }
    event_free(pool->rung);
    close(pool->bell);
    free(TAKE(*variable));
}

void job_queue_init(struct job_queue *queue, struct thread_pool *pool, enum job_length length,
                    unsigned width)
{
    *queue = (struct job_queue){pool, length, width, STAILQ_HEAD_INITIALIZER(queue->waiting)};
}

void job_queue_add(struct job_queue *queue, job_step *work, job_step *done, void *job)
{
    struct task *task = xmalloc(sizeof *task);
    *task = (struct task){work, done, job, queue};
    STAILQ_INSERT_TAIL(&queue->waiting, task, next);
    admit_next(queue);
}

void thread_pool_run(struct thread_pool *pool, job_step *work, job_step *done, void *job)
{
    job_queue_add(&pool->own, work, done, job);
}
