/* kernelhost verify: checks a receipt's signature and, on request, that it can be reproduced. */
#include <stdio.h>

#include "kernelhost/cli/command.h"
#include "kernelhost/receipts/replay.h"
#include "kernelhost/receipts/rerun.h"
#include "kernelhost/receipts/signing_key.h"

struct arguments {
    const char *receipt, *state, *inputs, *python, *kernel;
    struct strings keys, datasets;
    bool rerun, json;
};

#define AT(member) offsetof(struct arguments, member)

static const struct flag FLAGS[] = {
    {"key", 0, FLAG_LIST, AT(keys), "FILE",
     "trust this public key, another host's receipt.pub; repeatable [this host's own]"},
    {"state", 0, FLAG_TEXT, AT(state), "DIR", "the state directory that holds this host's key"},
    {"rerun", 0, FLAG_SWITCH, AT(rerun), NULL, "run it again, and name the first difference"},
    {"inputs", 0, FLAG_TEXT, AT(inputs), "DIR",
     "for --rerun: where its input files are [the folder it ran in]"},
    {"dataset", 0, FLAG_LIST, AT(datasets), "NAME=PATH",
     "for --rerun: where a dataset is now; repeatable"},
    {"python", 0, FLAG_TEXT, AT(python), "PATH", "for --rerun: where the interpreter is now"},
    {"kernel", 0, FLAG_TEXT, AT(kernel), "NAME|DIR", "for --rerun: where the kernelspec is now"},
    {"json", 0, FLAG_SWITCH, AT(json), NULL, "print the verdict as JSON"},
    {0},
};

static const struct operand OPERANDS[] = {{"RECEIPT", AT(receipt)}, {0}};

static int verify_main(int argc, char **argv);

COMMAND(verify) = {
    .name = "verify",
    .main = verify_main,
    .summary = "check a receipt, and rerun what it records",
    .usage = "RECEIPT [--key FILE]... [--rerun]",
    .description = "Checks that a trusted key signed the receipt and that it has not been changed. "
                   "Only then does --rerun run its cells in a jail, with the datasets, hosts and "
                   "secrets that it names, on a copy of its input files.",
    .examples = "kernelhost run report.ipynb --seed 1 --receipt report.receipt\n"
                "kernelhost verify report.receipt --rerun",
    .flags = FLAGS,
    .operands = OPERANDS,
};

static void arguments_free(struct arguments *arguments)
{
    strings_free(&arguments->keys);
    strings_free(&arguments->datasets);
}

static int run_again(const struct arguments *arguments, const json_t *receipt, struct error *err)
{
    json_t *datasets = json_array();
    for (size_t i = 0; i < arguments->datasets.count; i++)
        json_array_append_new(datasets, json_string_nocheck(arguments->datasets.items[i]));
    AUTO_JSON json_t *overrides = json_pack("{so}", "dataset", datasets);
    if (arguments->python)
        json_object_set_new(overrides, "python", json_string_nocheck(arguments->python));
    if (arguments->kernel)
        json_object_set_new(overrides, "kernel", json_string_nocheck(arguments->kernel));
    return rerun_check(&(struct rerun){receipt, overrides, arguments->inputs}, err);
}

static bool is_complete(const json_t *receipt)
{
    return !json_is_false(json_object_get(receipt, "complete"));
}

static void print_summary(const json_t *receipt)
{
    size_t index, cells = 0;
    json_t *step;
    json_array_foreach (json_object_get(receipt, "steps"), index, step)
        cells += step_ran(step);
    printf("The signature is good.\n  issued       %s\n  cells run    %zu\n  datasets     %zu\n"
           "  hosts        %zu\n  environment  %s\n",
           tree_string(receipt, "issued", ""), cells,
           json_array_size(json_object_get(receipt, "datasets")),
           json_array_size(json_object_get(receipt, "hosts")),
           tree_string(json_object_get(receipt, "environment"), "digest", "not known"));
    json_t *gap;
    if (!is_complete(receipt))
        puts("The record is incomplete.");
    json_array_foreach (json_object_get(receipt, "gaps"), index, gap)
        printf("  %s\n", json_string_value(gap));
}

static void print_json(const json_t *receipt, const json_t *reproduced, const struct error *failure)
{
    AUTO_JSON json_t *verdict =
        json_pack("{sb sO so}", "verified", receipt != NULL, "reproduced", reproduced, "message",
                  failure ? tree_text(bytes_of(failure->text)) : json_null());
    if (!is_complete(receipt))
        json_object_set_new(verdict, "complete", json_false());
    json_dumpf(verdict, stdout, 0);
    putchar('\n');
}

static int verify_main(int argc, char **argv)
{
    AUTO(arguments_free) struct arguments arguments = {0};
    struct error err;
    if (command_parse(&verify_command, argc, argv, &arguments, NULL, &err) < 0)
        return error_report(&err);
    AUTO_JSON json_t *receipt =
        receipt_verify(arguments.receipt, &arguments.keys, arguments.state, &err);
    if (receipt && !arguments.json)
        print_summary(receipt);
    fflush(stdout);
    bool reruns = receipt && arguments.rerun;
    bool failed = !receipt || (reruns && run_again(&arguments, receipt, &err) < 0);
    if (arguments.json)
        print_json(receipt, reruns ? json_boolean(!failed) : json_null(), failed ? &err : NULL);
    else if (reruns && !failed)
        printf("The rerun gave the same results%s.\n",
               is_complete(receipt) ? "" : ", as far as they are on record");
    return failed ? error_report(&err) : 0;
}
