#include "kernelhost/grading/run/worker.h"

#include <math.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/encoding.h"
#include "base/file.h"
#include "base/packet.h"
#include "kernelhost/grading/course/find_notebook.h"
#include "kernelhost/grading/course/late_work.h"
#include "kernelhost/grading/gradebook/run_record.h"
#include "kernelhost/grading/reports/pages.h"
#include "kernelhost/grading/reports/pictures.h"
#include "kernelhost/grading/run/scoring.h"
#include "notebooks/nbgrader/redact.h"
#include "notebooks/otter/otter.h"

/* Past the time limit, for a worker that is stuck outside any cell. */
#define WATCHDOG_SECONDS 120

struct worker {
    struct job *job;
    int socket;
    struct host_walls *walls;
    struct candidates candidates;
    json_t *pictures;
    uint32_t notebook; /* being worked on */
    struct run run;
    struct hasher own_work;
    bool did_work;
};

static void ask(const struct worker *worker, struct request request, int file)
{
    request.notebook = worker->notebook;
    if (packet_send(worker->socket, &request, sizeof(request),
                    &(struct descriptors){{file}, file >= 0}) < 0)
        _exit(ERROR_FAILED);
}

static int open_session(void *context, enum party party, struct error *err)
{
    struct worker *worker = context;
    struct descriptors answer = {0};
    ask(worker, (struct request){REQUEST_SESSION, .party = party}, -1);
    if (packet_receive(worker->socket, err, sizeof(*err), &answer) != sizeof(*err))
        _exit(ERROR_FAILED);
    return answer.count ? answer.fds[0] : -1;
}

static void hand_over(const struct worker *worker, enum output_file output, struct bytes content)
{
    AUTO_CLOSE int fd = memfd_create("graded", MFD_CLOEXEC);
    if (fd < 0 || file_write_fd(fd, content) < 0)
        _exit(ERROR_FAILED);
    ask(worker, (struct request){REQUEST_OUTPUT, .output = output}, fd);
}

static struct notebook *fetch(struct worker *worker, struct notebook_result *scored)
{
    struct result *result = worker->job->result;
    if (worker->job->kind == JOB_BLANK)
        return master_release(scored->master);
    struct otter_parts *otter = scored->master->otter;
    if (worker->job->kind != JOB_STUDENT && otter && otter->solution)
        return TAKE(otter->solution); /* this process's copy */
    struct error err;
    struct notebook *notebook =
        find_notebook(&worker->candidates, result->assignment, scored, &err);
    if (notebook)
        return notebook;
    if (err.number != ENOENT) {
        result_refuse(result, "%s", err.text);
        return NULL;
    }
    scored->state = NOTEBOOK_MISSING;
    for (size_t m = 0; m < scored->count; m++)
        scored->marks[m].score.outcome = OUTCOME_NO_RESPONSE;
    notes_add(&scored->notes, SEVERITY_ALWAYS, "%s, so it scores 0.", err.text);
    return NULL;
}

/* Returns the notebook as it ran, if it did. */
static struct notebook *grade_notebook(struct worker *worker, struct notebook_result *scored)
{
    struct job *job = worker->job;
    const struct settings *settings = &job->result->assignment->settings;
    AUTO_NOTEBOOK struct notebook *submitted = fetch(worker, scored);
    if (!submitted)
        return NULL;
    AUTO_REPAIRED struct repaired repaired = {0};
    (scored->master->otter ? otter_arrange : repair)(scored->master, submitted, &repaired,
                                                     &scored->notes);
    notebook_free(&submitted);
    worker->did_work |= hash_own_work(&repaired, scored->master, &worker->own_work);

    struct error err;
    worker->run.reference = job->reference ? &job->reference->notebooks[worker->notebook] : NULL;
    if (run_notebook(&worker->run, &repaired, scored, &err) < 0) {
        job->result->fault = err.kind;
        result_refuse(job->result, "%s", err.text);
        return NULL;
    }
    if (repaired.had_copies)
        result_set_text(scored->nbgrader_failure, "it stops at a copied cell");
    scored->state = NOTEBOOK_GRADED;
    for (size_t m = 0; m < scored->count && settings->strict; m++) {
        if (scored->marks[m].score.outcome == OUTCOME_UNREADABLE) {
            scored->state = NOTEBOOK_NOT_GRADED;
            result_refuse(job->result, "%s scored above its maximum, which nbgrader's rules refuse",
                          scored->marks[m].cell->role.id);
        }
    }
    return TAKE(repaired.notebook);
}

/* With no notebook at all there is nothing to call a zero. */
static void refuse_if_empty(struct result *result)
{
    size_t count = result->assignment->count;
    for (size_t i = 0; i < count; i++)
        if (result->notebooks[i].state != NOTEBOOK_MISSING)
            return;
    result_reset(result);
    result_refuse(result, "no notebook of this assignment was handed in");
}

static struct notebook *reread(const struct worker *worker, const struct notebook_result *scored)
{
    struct notebook_result scratch = {scored->master};
    struct error ignored;
    struct notebook *notebook =
        find_notebook(&worker->candidates, worker->job->result->assignment, &scratch, &ignored);
    notes_free(&scratch.notes);
    return notebook;
}

static void write_outputs(const struct worker *worker, struct notebook *notebook)
{
    const struct job *job = worker->job;
    const struct notebook_result *graded = &job->result->notebooks[worker->notebook];
    AUTO_BUFFER struct buffer out = {0};
    if (job->kind == JOB_STUDENT && notebook) {
        notebook_write(&out, notebook);
        hand_over(worker, OUTPUT_NOTEBOOK, buffer_view(&out));
        buffer_truncate(&out, 0);
    }
    if (job->kind != JOB_STUDENT && job->kind != JOB_FEEDBACK)
        return;
    if (notebook && job->result->assignment->settings.reveal_tests)
        redact_mark_schemes(notebook, graded->master);
    else if (notebook)
        redact(notebook, graded->master);
    student_page(&out, job->result, graded, notebook, worker->pictures);
    hand_over(worker, OUTPUT_FEEDBACK, buffer_view(&out));
}

static int work(void *context, struct buffer *record, struct error *err)
{
    struct worker *worker = context;
    struct job *job = worker->job;
    struct result *result = job->result;
    size_t count = result->assignment->count;
    alarm((unsigned)MIN(ceil(worker->run.time_limit) + WATCHDOG_SECONDS, INT32_MAX));
    if (host_walls_enter(worker->walls, err) < 0)
        return -1;

    AUTO_FREE struct notebook **notebooks = xcalloc(count, sizeof(*notebooks));
    for (worker->notebook = 0; worker->notebook < count && !result->fault; worker->notebook++) {
        struct notebook_result *scored = &result->notebooks[worker->notebook];
        notebooks[worker->notebook] =
            job->kind == JOB_FEEDBACK ? reread(worker, scored) : grade_notebook(worker, scored);
    }
    if (worker->did_work)
        result->fingerprint = hasher_finish(&worker->own_work);
    refuse_if_empty(result);
    late_settle(result);

    for (worker->notebook = 0; worker->notebook < count; worker->notebook++) {
        AUTO_NOTEBOOK struct notebook *notebook = notebooks[worker->notebook];
        write_outputs(worker, notebook);
    }
    worker->notebook = 0;
    if (worker->run.out_of_space)
        ask(worker, (struct request){REQUEST_SPACE}, -1);
    run_record_encode(record, result);
    return 0;
}

/* While it may still read the course. */
static int open_inputs(void *context, UNUSED struct error *err)
{
    struct worker *worker = context;
    struct job *job = worker->job;
    const struct assignment *assignment = job->result->assignment;
    worker->candidates = candidates_open(job->folder, &job->files.notebooks);
    worker->pictures = pictures_read(assignment, job->folder, &job->files);
    close_fd(&job->folder);
    close(assignment->folder);
    return 0;
}

struct host_walls *worker_walls(struct error *err)
{
    return encoding_preload(err) < 0 ? NULL : host_walls_new(0, err);
}

int worker_start(struct unprivileged_child *child, struct job *job, int socket,
                 struct host_walls *walls, struct error *err)
{
    const struct assignment *assignment = job->result->assignment;
    const struct settings *settings = &assignment->settings;
    struct worker worker = {job, socket, walls};
    worker.run = (struct run){{open_session, &worker},
                              settings->time_limit,
                              settings->time_limit,
                              settings->strict,
                              job->kind == JOB_TRIAL};
    struct unprivileged_task task = {work,
                                     &worker,
                                     privilege_account(),
                                     {{socket, job->folder, assignment->folder}, 3},
                                     open_inputs};
    return unprivileged_start(child, &task, err);
}
