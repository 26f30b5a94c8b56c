#include <stdio.h>

#include "kernelhost/check/diagnosis.h"
#include "kernelhost/check/jail_test.h"
#include "kernelhost/cli/command.h"

#define REPORT_VERSION 1

struct arguments {
    bool probe;
    bool json;
    const char *cgroup;
};

static const struct flag FLAGS[] = {
    {"probe", 0, FLAG_SWITCH, offsetof(struct arguments, probe), NULL,
     "also try the jail's walls with harmless probes, and say which held"},
    {"cgroup", 0, FLAG_TEXT, offsetof(struct arguments, cgroup), "DIR",
     "a delegated cgroup to work beneath"},
    {"json", 0, FLAG_SWITCH, offsetof(struct arguments, json), NULL, "print the report as JSON"},
    {0},
};

static const char *const STANDINGS[] = {
    [STANDING_OK] = "ok",
    [STANDING_LIMITED] = "limited",
    [STANDING_FAILED] = "failed",
};

static const char *const VERDICTS[] = {
    [VERDICT_HELD] = "held",
    [VERDICT_UNPROVEN] = "unproven",
    [VERDICT_BREACHED] = "breached",
};

static size_t count_verdicts(const struct trial *trial, enum verdict verdict)
{
    size_t count = 0;
    for (size_t i = 0; i < trial->count; i++)
        count += trial->results[i].verdict == verdict;
    return count;
}

/* Fixes come after the table and are not indented, so that their commands can be pasted. */
static void print_findings(const struct diagnosis *diagnosis)
{
    const struct finding *findings = diagnosis->findings, *end = findings + diagnosis->count;
    for (const struct finding *each = findings; each < end; each++)
        printf("%-9s %-8s %s\n", each->topic, STANDINGS[each->standing], each->detail);
    for (const struct finding *each = findings; each < end; each++) {
        if (!each->fix)
            continue;
        printf("\nTo fix %s", each->topic);
        while (each + 1 < end && each[1].fix && same(each[1].fix, each->fix))
            printf(" and %s", (++each)->topic);
        printf(":\n%s\n", each->fix);
    }
}

static void print_probes(const struct trial *trial)
{
    size_t unproven = count_verdicts(trial, VERDICT_UNPROVEN);
    puts("\nFrom inside a jail, a probe tried to:");
    for (size_t i = 0; i < trial->count; i++)
        printf("  %-46s %s\n", trial->results[i].description, VERDICTS[trial->results[i].verdict]);
    printf("\n%zu held, %zu breached", count_verdicts(trial, VERDICT_HELD),
           count_verdicts(trial, VERDICT_BREACHED));
    if (unproven)
        printf(", %zu unproven (this machine stops those even without a jail)", unproven);
    puts(".");
}

static void print_json(const struct diagnosis *diagnosis, const struct trial *trial, int status)
{
    json_t *findings = json_object(), *probes = trial->count ? json_array() : NULL;
    for (size_t i = 0; i < diagnosis->count; i++) {
        const struct finding *finding = &diagnosis->findings[i];
        json_object_set_new(findings, finding->topic,
                            json_pack("{ss so so?}", "status", STANDINGS[finding->standing],
                                      "detail", tree_text(bytes_of(finding->detail)), "fix",
                                      finding->fix ? tree_text(bytes_of(finding->fix)) : NULL));
    }
    for (size_t i = 0; i < trial->count; i++)
        json_array_append_new(probes, json_pack("{ss ss}", "probe", trial->results[i].description,
                                                "verdict", VERDICTS[trial->results[i].verdict]));
    AUTO_JSON json_t *report = json_pack("{si sb so so*}", "version", REPORT_VERSION, "ok",
                                         status == 0, "findings", findings, "probes", probes);
    json_dumpf(report, stdout, JSON_INDENT(2));
    putchar('\n');
}

static int check(const struct arguments *arguments, struct error *err)
{
    AUTO(diagnosis_free) struct diagnosis diagnosis = {0};
    AUTO(trial_free) struct trial trial = {0};
    struct machine machine;
    machine_inspect(&machine);

    AUTO(sandbox_close) struct sandbox *sandbox = sandbox_open(arguments->cgroup, err);
    if (!sandbox && err->kind == ERROR_USAGE)
        return -1;
    bool works = sandbox && trial_build_jail(sandbox, err) == 0;
    if (works)
        diagnose_working(&diagnosis, &machine, sandbox_describe(sandbox));
    else
        diagnose_failure(&diagnosis, &machine, err);
    if (works && arguments->probe && trial_run_probes(sandbox, &trial, err) < 0)
        return -1;

    int status = !works                                     ? ERROR_MACHINE
                 : count_verdicts(&trial, VERDICT_BREACHED) ? ERROR_FAILED
                                                            : 0;
    if (arguments->json) {
        print_json(&diagnosis, &trial, status);
        return status;
    }
    print_findings(&diagnosis);
    if (trial.count)
        print_probes(&trial);
    return status;
}

static int check_main(int argc, char **argv);

COMMAND(check) = {
    .name = "check",
    .main = check_main,
    .summary = "show what this machine can enforce, and how to fix the rest",
    .usage = "[--probe] [--json]",
    .description = "Builds a jail and reports each control as ok, limited or failed. The exit "
                   "status is 0 if jails run, even with limits; 1 if a probe got through; and 3 "
                   "if this machine cannot build one.",
    .flags = FLAGS,
};

static int check_main(int argc, char **argv)
{
    struct arguments arguments = {0};
    struct error err;
    if (command_parse(&check_command, argc, argv, &arguments, NULL, &err) < 0)
        return error_report(&err);
    int status = check(&arguments, &err);
    return status < 0 ? error_report(&err) : status;
}
