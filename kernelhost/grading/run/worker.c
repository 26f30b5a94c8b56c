#include <math.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/file.h"
#include "base/packet.h"
#include "kernelhost/grading/course/find_notebook.h"
#include "kernelhost/grading/course/late_work.h"
#include "kernelhost/grading/gradebook/run_record.h"
#include "kernelhost/grading/reports/pages.h"
#include "kernelhost/grading/reports/pictures.h"
#include "kernelhost/grading/run/job.h"
#include "kernelhost/grading/run/runner.h"
#include "notebooks/nbgrader/redact.h"

/* Past the time limit, for a worker that is stuck outside any cell. */
#define WATCHDOG_SECONDS 120

struct worker {
    struct job *job;
    int socket;
    struct candidates candidates;
    uint32_t sheet; /* being worked on */
    double time_left;
    json_t *pictures;
};

static int open_session(void *context, struct error *err)
{
    struct worker *worker = context;
    struct request request = {REQUEST_SESSION, worker->sheet};
    struct descriptors answer = {0};
    if (packet_send(worker->socket, &request, sizeof(request), NULL) < 0 ||
        packet_receive(worker->socket, err, sizeof(*err), &answer) != sizeof(*err))
        _exit(ERROR_FAILED);
    return answer.count ? answer.fds[0] : -1;
}

static void hand_in(const struct worker *worker, struct request request, struct buffer *content)
{
    AUTO_CLOSE int fd = memfd_create("graded", MFD_CLOEXEC);
    request.sheet = worker->sheet;
    if (fd < 0 || file_write_fd(fd, buffer_view(content)) < 0 || lseek(fd, 0, SEEK_SET) < 0 ||
        packet_send(worker->socket, &request, sizeof(request), &(struct descriptors){{fd}, 1}) < 0)
        _exit(ERROR_FAILED);
    buffer_free(content);
}

static struct notebook *fetch(struct worker *worker, struct notebook_result *sheet)
{
    struct result *result = worker->job->result;
    if (worker->job->kind == JOB_BLANK)
        return master_release(sheet->master);
    struct error err;
    struct notebook *notebook = find_notebook(&worker->candidates, result->assignment, sheet, &err);
    if (notebook)
        return notebook;
    if (err.number != ENOENT) {
        result_refuse(result, "%s", err.text);
        return NULL;
    }
    sheet->state = SHEET_MISSING;
    for (size_t m = 0; m < sheet->count; m++)
        sheet->marks[m].score.outcome = OUTCOME_NO_RESPONSE;
    notes_add(&sheet->notes, SEVERITY_ALWAYS, "%s, so it scores 0.", err.text);
    return NULL;
}

/* Returns the notebook as it ran, if it did. */
static struct notebook *grade_sheet(struct worker *worker, struct notebook_result *sheet)
{
    struct job *job = worker->job;
    const struct settings *settings = &job->result->assignment->settings;
    AUTO_NOTEBOOK struct notebook *submitted = fetch(worker, sheet);
    if (!submitted)
        return NULL;
    AUTO_REPAIRED struct repaired repaired = {0};
    repair(sheet->master, submitted, &repaired, &sheet->notes);
    notebook_free(&submitted);

    struct run run = {
        open_session,         worker,
        settings->time_limit, &worker->time_left,
        settings->strict,     job->reference ? &job->reference->sheets[worker->sheet] : NULL};
    struct error err;
    if (run_notebook(&run, &repaired, sheet, &err) < 0) {
        job->result->fault = err.kind;
        result_refuse(job->result, "%s", err.text);
        return NULL;
    }
    if (repaired.had_copies)
        result_set_text(sheet->nbgrader_failure, "it stops at a copied cell");
    sheet->state = SHEET_GRADED;
    for (size_t m = 0; m < sheet->count && settings->strict; m++) {
        if (sheet->marks[m].score.outcome == OUTCOME_UNREADABLE) {
            sheet->state = SHEET_NOT_GRADED;
            result_refuse(job->result, "%s scored above its maximum, which nbgrader's rules refuse",
                          sheet->marks[m].cell->role.id);
        }
    }
    return TAKE(repaired.notebook);
}

/* With no notebook at all there is nothing to call a zero. */
static void refuse_if_empty(struct result *result)
{
    size_t count = result->assignment->count;
    for (size_t i = 0; i < count; i++)
        if (result->sheets[i].state != SHEET_MISSING)
            return;
    result_reset(result);
    result_refuse(result, "no notebook of this assignment was handed in");
}

static struct notebook *reread(const struct worker *worker, const struct notebook_result *sheet)
{
    struct notebook_result scratch = {sheet->master};
    struct error ignored;
    struct notebook *notebook =
        find_notebook(&worker->candidates, worker->job->result->assignment, &scratch, &ignored);
    notes_free(&scratch.notes);
    return notebook;
}

static void work(struct worker *worker)
{
    struct job *job = worker->job;
    struct result *result = job->result;
    size_t count = result->assignment->count;
    AUTO_FREE struct notebook **notebooks = xcalloc(count, sizeof(*notebooks));
    AUTO_BUFFER struct buffer out = {0};

    for (worker->sheet = 0; worker->sheet < count; worker->sheet++) {
        struct notebook_result *sheet = &result->sheets[worker->sheet];
        notebooks[worker->sheet] =
            job->kind == JOB_FEEDBACK ? reread(worker, sheet) : grade_sheet(worker, sheet);
    }
    refuse_if_empty(result);
    late_settle(result);

    for (worker->sheet = 0; worker->sheet < count; worker->sheet++) {
        AUTO_NOTEBOOK struct notebook *notebook = notebooks[worker->sheet];
        if (job->kind == JOB_STUDENT && notebook) {
            notebook_write(&out, notebook);
            hand_in(worker, (struct request){REQUEST_OUTPUT, .output = OUTPUT_NOTEBOOK}, &out);
        }
        if (job->kind == JOB_STUDENT || job->kind == JOB_FEEDBACK) {
            const struct notebook_result *sheet = &result->sheets[worker->sheet];
            if (notebook && result->assignment->settings.reveal_tests)
                redact_mark_schemes(notebook, sheet->master);
            else if (notebook)
                redact(notebook, sheet->master);
            student_page(&out, result, sheet, notebook, worker->pictures);
            hand_in(worker, (struct request){REQUEST_OUTPUT, .output = OUTPUT_FEEDBACK}, &out);
        }
    }
    worker->sheet = 0;
    run_record_encode(&out, result);
    hand_in(worker, (struct request){REQUEST_FINISH}, &out);
}

void worker_main(struct job *job, int socket, struct account account)
{
    double time_limit = job->result->assignment->settings.time_limit;
    struct descriptors kept = {{socket, job->folder}, job->folder < 0 ? 1 : 2};
    json_t *pictures = pictures_read(job->result->assignment, job->folder, &job->files);
    descriptors_keep_only(&kept);
    struct worker worker = {job, socket, candidates_open(job->folder, &job->files.notebooks),
                            .time_left = time_limit, .pictures = pictures};
    close_fd(&job->folder);

    struct error err;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (privilege_drop(account, &err) < 0)
        _exit(error_report(&err));
    alarm((unsigned)MIN(ceil(time_limit) + WATCHDOG_SECONDS, INT32_MAX));
    work(&worker);
    _exit(0);
}
