#include "kernelhost/grading/run/solution.h"

#include <fcntl.h>

#include "base/log.h"
#include "kernelhost/grading/run/jailed_kernel.h"

#define MAX_NAMED 5 /* tests in one warning */

/* For going through a result's tests. Starts zeroed. */
struct cursor {
    size_t notebook, next;
};

static struct cell_score *next_test(const struct result *result, struct cursor *at)
{
    for (; at->notebook < result->assignment->count; at->notebook++, at->next = 0) {
        const struct notebook_result *notebook = &result->notebooks[at->notebook];
        while (at->next < notebook->count)
            if (role_is_test(&notebook->marks[at->next++].cell->role))
                return &notebook->marks[at->next - 1];
    }
    return NULL;
}

static bool wants_referee(const struct assignment *assignment)
{
    return assignment->settings.referee && !assignment->settings.strict;
}

/* Whether one of the instructor's notebooks, solutions included, has any of these words. */
static bool mentions(const struct assignment *assignment, const char *const *words)
{
    for (size_t i = 0; i < assignment->files.notebooks.count; i++) {
        AUTO_BUFFER struct buffer text = {0};
        if (!assignment_read_text(assignment, assignment->files.notebooks.items[i], &text))
            return true;
        for (const char *const *word = words; *word; word++)
            if (bytes_contain(buffer_view(&text), *word))
                return true;
    }
    return !assignment->files.notebooks.count || !assignment->has_source;
}

/*
 * The default template is for code that nobody has seen yet, and imports all that is common. Here
 * the solution shows what will be used, and a smaller template starts and forks sooner.
 */
static void narrow_preload(const struct assignment *assignment, struct profile *profile)
{
    static const char *const HEAVY[] = {"scipy",   "seaborn", "sklearn", "statsmodels",
                                        "parquet", "xlsx",    NULL};
    static const char *const PLOTS[] = {"matplotlib", ".plot", ".hist(", NULL};
    if (profile->preload_named || mentions(assignment, HEAVY))
        return;
    bool plots = mentions(assignment, PLOTS);
    struct strings kept = {0};
    for (size_t i = 0; i < profile->preload.count; i++)
        if (plots || !starts_with(profile->preload.items[i], PLOTS[0]))
            strings_addf(&kept, "?%s", profile->preload.items[i]); /* which may be missing */
    strings_free(&profile->preload);
    profile->preload = kept;
    profile->preload_named = true;
}

void solution_prepare_profile(const struct assignment *assignment, struct profile *profile)
{
    strings_add(&profile->env, "NBGRADER_EXECUTION=autograde");
    narrow_preload(assignment, profile);
    if (wants_referee(assignment))
        strings_add(&profile->preload, GRADING_PACKAGE ".judge");
    if (assignment->masters[0]->otter)
        strings_add(&profile->preload, GRADING_PACKAGE ".otter");
}

static struct result *run_alone(struct pool *pool, const struct assignment *assignment,
                                enum job_kind kind, const struct result *solution,
                                struct error *err)
{
    struct job *job = job_new(kind, result_new(assignment, ""));
    job->reference = solution;
    if (kind != JOB_BLANK) {
        job->folder = fcntl(assignment->folder, F_DUPFD_CLOEXEC, 0);
        strings_extend(&job->files.notebooks, &assignment->files.notebooks);
    }
    pool_start(pool, job);

    AUTO_JOB struct job *done = pool_wait(pool);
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

struct result *solution_run_blank(struct pool *pool, const struct assignment *assignment,
                                  const struct result *solution, struct error *err)
{
    return run_alone(pool, assignment, JOB_BLANK, solution, err);
}

/* The solution is its own reference: whatever a test ends in there is what it should end in. */
static void trust_values(struct result *solution)
{
    struct cursor at = {0};
    for (struct cell_score *test; (test = next_test(solution, &at));)
        if (test->value == VALUE_OTHER && test->score.outcome == OUTCOME_UNREADABLE)
            test->score = (struct score){OUTCOME_PASSED, test->cell->role.points};
}

/* Gives an empty plan to each test that is worth a trial, and returns how many there are. */
static size_t nominate(struct result *solution, const struct kernels *kernels)
{
    size_t count = 0;
    struct cursor at = {0};
    for (struct cell_score *test; (test = next_test(solution, &at));) {
        const struct resolved_profile *kernel = kernels->resolved[kernels->of_master[at.notebook]];
        if (!same(kernel->language, "python"))
            continue;
        if (kernel->engine != ENGINE_PYTHON)
            result_set_text(test->unrefereed, "the referee needs --python, not --kernel");
        else if (test->score.outcome != OUTCOME_PASSED)
            result_set_text(test->unrefereed, "the solution does not pass it");
        else
            test->plan = xstrdup("");
        count += test->plan != NULL;
    }
    return count;
}

/* Takes each test's plan from the trial, or gives the test up. Returns how many were given up. */
static size_t learn_from(struct result *solution, const struct result *trial)
{
    size_t count = 0;
    struct cursor at = {0};
    for (struct cell_score *test; (test = next_test(solution, &at));) {
        struct cell_score *tried =
            notebook_find_score(&trial->notebooks[at.notebook], test->cell->role.id);
        if (!test->plan)
            continue;
        free(test->plan);
        test->plan = TAKE(tried->plan);
        if (!test->plan)
            result_set_text(test->unrefereed, "%s",
                            tried->unrefereed[0] ? tried->unrefereed
                                                 : "the trial did not reach it");
        count += !test->plan;
    }
    return count;
}

static void warn_of_unrefereed(const struct result *solution)
{
    AUTO_BUFFER struct buffer named = {0};
    size_t count = 0, all = 0;
    struct cursor at = {0};
    for (struct cell_score *test; (test = next_test(solution, &at));) {
        AUTO_FREE char *name = question_name(solution, &solution->notebooks[at.notebook], test);
        all++;
        if (test->unrefereed[0] && ++count <= MAX_NAMED)
            buffer_printf(&named, "%s%s (%s)", count > 1 ? "; " : "", name, test->unrefereed);
    }
    if (count)
        log_warning(NULL,
                    "%zu of %zu tests will run in the student's own kernel, where they can be read "
                    "and fooled: %s%s",
                    count, all, named.data, count > MAX_NAMED ? "; and more" : "");
}

int solution_try(struct pool *pool, const struct assignment *assignment, struct result **solution,
                 struct error *err)
{
    enum job_kind kind = assignment->has_source ? JOB_SOLUTION : JOB_BLANK;
    AUTO_RESULT struct result *plain = run_alone(pool, assignment, kind, NULL, err);
    if (!plain)
        return -1;
    if (kind == JOB_BLANK) {
        if (wants_referee(assignment))
            log_warning(NULL, "the referee learns from a solution, and there is none; the tests "
                              "will run in the student's own kernel");
        return 0;
    }
    trust_values(plain);

    /* Giving a test up changes what the later ones find, so the rest are tried again. */
    size_t left = wants_referee(assignment) ? nominate(plain, pool_kernels(pool)) : 0;
    while (left) {
        AUTO_RESULT struct result *trial = run_alone(pool, assignment, JOB_TRIAL, plain, err);
        if (!trial)
            return -1;
        size_t given_up = learn_from(plain, trial);
        left = given_up ? left - given_up : 0;
    }
    warn_of_unrefereed(plain);
    *solution = TAKE(plain);
    return 0;
}

/* So installing a missing package regrades the class. */
void solution_digest(const struct result *solution, struct hasher *hash)
{
    if (!solution)
        return;
    struct cursor at = {0};
    for (struct cell_score *test; (test = next_test(solution, &at));)
        hasher_addf(hash, "%d %d %d", test->score.outcome, test->value, test->plan != NULL);
}
