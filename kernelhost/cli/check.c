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

static const char *const STATUSES[] = {
    [FINDING_OK] = "ok",
    [FINDING_LIMITED] = "limited",
    [FINDING_FAILED] = "failed",
};

static const char *const VERDICTS[] = {
    [VERDICT_HELD] = "held",
    [VERDICT_UNPROVEN] = "unproven",
    [VERDICT_BREACHED] = "breached",
};

static size_t count_verdicts(const struct jail_test *test, enum verdict verdict)
{
    size_t count = 0;
    for (size_t i = 0; i < test->count; i++)
        count += test->results[i].verdict == verdict;
    return count;
}

/* Fixes come after the table and are not indented, so that their commands can be pasted. */
static void print_findings(const struct diagnosis *diagnosis)
{
    const struct finding *findings = diagnosis->findings, *end = findings + diagnosis->count;
    for (const struct finding *each = findings; each < end; each++)
        printf("%-9s %-8s %s\n", each->topic, STATUSES[each->status], each->detail);
    for (const struct finding *each = findings; each < end; each++) {
        if (!each->fix)
            continue;
        printf("\nTo fix %s", each->topic);
        while (each + 1 < end && each[1].fix && same(each[1].fix, each->fix))
            printf(" and %s", (++each)->topic);
        printf(":\n%s\n", each->fix);
    }
}

static void print_probes(const struct jail_test *test)
{
    size_t unproven = count_verdicts(test, VERDICT_UNPROVEN);
    puts("\nFrom inside a jail, a probe tried to:");
    for (size_t i = 0; i < test->count; i++)
        printf("  %-46s %s\n", test->results[i].description, VERDICTS[test->results[i].verdict]);
    printf("\n%zu held, %zu breached", count_verdicts(test, VERDICT_HELD),
           count_verdicts(test, VERDICT_BREACHED));
    if (unproven)
        printf(", %zu unproven (this machine stops those even without a jail)", unproven);
    puts(".");
}

static void print_json(const struct diagnosis *diagnosis, const struct jail_test *test, int status)
{
    json_t *findings = json_object(), *probes = test->count ? json_array() : NULL;
    for (size_t i = 0; i < diagnosis->count; i++) {
        const struct finding *finding = &diagnosis->findings[i];
        json_object_set_new(findings, finding->topic,
                            json_pack("{ss so so?}", "status", STATUSES[finding->status], "detail",
                                      tree_text(bytes_of(finding->detail)), "fix",
                                      finding->fix ? tree_text(bytes_of(finding->fix)) : NULL));
    }
    for (size_t i = 0; i < test->count; i++)
        json_array_append_new(probes, json_pack("{ss ss}", "probe", test->results[i].description,
                                                "verdict", VERDICTS[test->results[i].verdict]));
    AUTO_JSON json_t *report = json_pack("{si sb so so*}", "version", REPORT_VERSION, "ok",
                                         status == 0, "findings", findings, "probes", probes);
    json_dumpf(report, stdout, JSON_INDENT(2));
    putchar('\n');
}

static int check(const struct arguments *arguments, struct error *err)
{
    AUTO(diagnosis_free) struct diagnosis diagnosis = {0};
    AUTO(jail_test_free) struct jail_test test = {0};
    struct machine machine;
    machine_inspect(&machine);

    AUTO(sandbox_close) struct sandbox *sandbox = sandbox_open(arguments->cgroup, err);
    if (!sandbox && err->kind == ERROR_USAGE)
        return -1;
    bool works = sandbox && jail_test_build_jail(sandbox, err) == 0;
    if (works)
        diagnose_working(&diagnosis, &machine, sandbox_describe(sandbox));
    else
        diagnose_failure(&diagnosis, &machine, err);
    if (works && arguments->probe && jail_test_run_probes(sandbox, &test, err) < 0)
        return -1;

    int status = !works                                    ? ERROR_MACHINE
                 : count_verdicts(&test, VERDICT_BREACHED) ? ERROR_FAILED
                                                           : 0;
    if (arguments->json) {
        print_json(&diagnosis, &test, status);
        return status;
    }
    print_findings(&diagnosis);
    if (test.count)
        print_probes(&test);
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
