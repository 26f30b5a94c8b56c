#include "kernelhost/run/receipt.h"

#include <sys/mman.h>

#include "base/clock.h"
#include "base/file.h"
#include "kernelhost/profile/installation/packages.h"
#include "kernelhost/state/directory.h"

struct attestation {
    struct destination destination;
    struct notary *notary;
    json_t *inventory, *datasets;
    struct receipt_subject subject;
};

static int prepare(struct attestation *self, const char *path, const struct recipe *recipe,
                   struct error *err)
{
    if (destination_open(&self->destination, path, err) < 0)
        return -1;
    AUTO_STATE struct state *state = state_open(NULL, true, err);
    if (!state || !(self->notary = notary_open(state->root, err)) ||
        !(self->inventory = inventory_take(recipe, err)) ||
        !(self->datasets = receipt_datasets(self->notary, recipe->profile, UINT64_MAX, err)))
        return -1;
    struct receipt_subject *subject = &self->subject;
    subject->inventory = self->inventory;
    subject->datasets = self->datasets;
    subject->started = clock_wall();
    subject->journal = memfd_create("journal", MFD_CLOEXEC);
    if (subject->journal < 0)
        return error_system(err, "cannot make a journal");
    if (!subject->workspace_path)
        return 0;
    subject->workspace = open(subject->workspace_path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return subject->workspace < 0 ? error_system(err, "cannot open %s", subject->workspace_path)
                                  : 0;
}

struct attestation *attestation_begin(const char *path, const struct recipe *recipe,
                                      const char *workspace, struct error *err)
{
    AUTO(attestation_free) struct attestation *self = xmalloc(sizeof *self);
    *self = (struct attestation){
        .destination.fd = -1,
        .subject = {recipe->profile, .journal = -1, .workspace = -1, .workspace_path = workspace},
    };
    return prepare(self, path, recipe, err) < 0 ? NULL : TAKE(self);
}

void attestation_free(struct attestation **pointer)
{
    AUTO_FREE struct attestation *self = TAKE(*pointer);
    if (!self)
        return;
    close_fd(&self->destination.fd);
    notary_close(&self->notary);
    json_decref(self->inventory);
    json_decref(self->datasets);
    close_fd(&self->subject.journal);
    close_fd(&self->subject.workspace);
}

int attestation_journal(const struct attestation *self)
{
    return self ? self->subject.journal : 0;
}

int attestation_write(const struct attestation *self, struct error *err)
{
    AUTO_BUFFER struct buffer receipt = {0};
    if (receipt_write(self->notary, &self->subject, &receipt, err) < 0)
        return error_wrap(err, "cannot make the receipt");
    return destination_write(&self->destination, buffer_view(&receipt), err);
}
