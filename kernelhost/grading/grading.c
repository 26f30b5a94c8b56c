#include "kernelhost/grading/grading.h"

#include <unistd.h>

#include "base/log.h"
#include "base/version.h"
#include "kernelhost/grading/run/progress.h"
#include "kernelhost/grading/run/submission.h"

#define LEAST_TIME_LIMIT 600
#define TIMEOUTS_PER_SUBMISSION 10

static struct result *run_alone(struct grading *grading, enum job_kind kind, struct error *err)
{
    const struct assignment *assignment = grading->assignment;
    struct job *job = job_new(kind, result_new(assignment, ""));
    job->reference = grading->solution;
    if (kind == JOB_SOLUTION) {
        job->folder = course_folder(assignment->course, "source", assignment->name);
        strings_extend(&job->files.notebooks, &assignment->files.notebooks);
    }
    pool_start(grading->pool, job);

    AUTO_JOB struct job *done = pool_wait(grading->pool);
    if (!done) {
        error_set(err, "interrupted before anything was graded");
        return NULL;
    }
    if (done->result->fault) {
        error_record(err, done->result->fault, 0, "%s", done->result->problem);
        return NULL;
    }
    struct result *result = done->result;
    done->result = result_new(assignment, "");
    return result;
}

/* The solution is its own reference: whatever a test ends in there is what it should end in. */
static void trust_values(struct result *solution)
{
    for (size_t i = 0; i < solution->assignment->count; i++) {
        struct notebook_result *sheet = &solution->sheets[i];
        for (struct cell_score *mark = sheet->marks; mark < sheet->marks + sheet->count; mark++)
            if (mark->value == VALUE_OTHER && mark->score.outcome == OUTCOME_UNREADABLE)
                mark->score = (struct score){OUTCOME_PASSED, mark->cell->role.points};
    }
}

int grading_begin(struct grading *grading, struct error *err)
{
    struct assignment *assignment = grading->assignment;
    if (!assignment->settings.time_limit)
        assignment->settings.time_limit =
            MAX(LEAST_TIME_LIMIT, TIMEOUTS_PER_SUBMISSION * grading->profile->timeout);
    strings_add(&grading->profile->env, "NBGRADER_EXECUTION=autograde");
    if (kernels_resolve(&grading->kernels, assignment, grading->profile, err) < 0 ||
        !(grading->pool = pool_new(&grading->kernels, grading->jobs, err)))
        return -1;

    AUTO_RESULT struct result *first =
        run_alone(grading, assignment->has_source ? JOB_SOLUTION : JOB_BLANK, err);
    if (!first)
        return -1;
    if (assignment->has_source) {
        grading->solution = TAKE(first);
        trust_values(grading->solution);
    }
    return 0;
}

void grading_end(struct grading *grading)
{
    pool_free(&grading->pool);
    kernels_free(&grading->kernels);
    result_destroy(&grading->solution);
}

struct result *grading_run_blank(struct grading *grading, struct error *err)
{
    return run_alone(grading, JOB_BLANK, err);
}

int grading_check_solution(const struct grading *grading, bool force, struct error *err)
{
    const struct result *solution = grading->solution;
    if (!solution)
        return 0;
    struct totals totals = result_totals(solution);
    if (totals.tests == totals.tests_maximum)
        return 0;
    for (size_t i = 0; i < solution->assignment->count && !totals.tests && !force; i++)
        if (solution->sheets[i].setup_error[0])
            return error_set(err,
                             "nothing was graded, because the solution itself scores 0 here, after "
                             "\"%s\". Choose the course's environment with --python or --kernel, "
                             "or go on with --force",
                             solution->sheets[i].setup_error);
    log_warning(NULL, "the solution itself earns only %s of %s points; --validate says why",
                points_text(totals.tests).text, points_text(totals.tests_maximum).text);
    return 0;
}

/* How the solution fared is part of it, so that installing a missing package regrades the class. */
static struct digest digest_rules(const struct grading *grading)
{
    const struct assignment *assignment = grading->assignment;
    const struct settings *settings = &assignment->settings;
    struct hasher hash = {0};
    AUTO_BUFFER struct buffer kept = {0};
    tree_dump(&kept, json_object_get(settings->values, "keep_student_files"));
    hasher_addf(&hash, KERNELHOST_VERSION " %d %g %s %.*s", settings->strict, settings->time_limit,
                masters_digest(assignment->masters, assignment->count).text,
                BYTES_ARG(buffer_view(&kept)));
    hasher_add_files(&hash, assignment->folder, &assignment->files.others);
    kernels_digest(&grading->kernels, &hash);
    for (size_t i = 0; grading->solution && i < assignment->count; i++) {
        const struct notebook_result *sheet = &grading->solution->sheets[i];
        for (size_t m = 0; m < sheet->count; m++)
            hasher_addf(&hash, "%d %d", sheet->marks[m].score.outcome, sheet->marks[m].value);
    }
    return hasher_finish(&hash);
}

int grading_run(struct grading *grading, const struct strings *students, bool force,
                struct error *err)
{
    struct digest rules = digest_rules(grading);
    AUTO(progress_end) struct progress progress = progress_begin(students->count);

    for (size_t next = 0; progress.done < students->count;) {
        bool more = next < students->count && !pool_interrupted(grading->pool);
        if (more && pool_has_room(grading->pool)) {
            struct job *job;
            if (submission_plan(grading->assignment, students->items[next++], rules, force, &job,
                                err) < 0)
                return -1;
            if (job) {
                job->reference = grading->solution;
                pool_start(grading->pool, job);
            } else {
                progress_step(&progress, false);
            }
            continue;
        }
        AUTO_JOB struct job *job = pool_wait(grading->pool);
        if (!job)
            return error_set(err,
                             "interrupted with %zu of %zu submissions done and saved; run it again "
                             "for the rest",
                             progress.done, students->count);
        if (submission_store(job, err) < 0)
            return -1;
        grading->graded += job->kind == JOB_STUDENT;
        progress_step(&progress, job->kind == JOB_STUDENT);
    }
    return 0;
}
