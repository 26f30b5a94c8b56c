#include "kernelhost/run/receipt.h"

#include <sys/mman.h>

#include "base/clock.h"
#include "base/file.h"
#include "kernelhost/profile/installation/packages.h"
#include "kernelhost/state/directory.h"

struct run_receipt {
    struct destination destination;
    struct signing_key *signing_key;
    json_t *inventory, *datasets;
    struct receipt_subject subject;
};

static int prepare(struct run_receipt *self, const char *path,
                   const struct resolved_profile *resolved, struct error *err)
{
    if (destination_open(&self->destination, path, err) < 0)
        return -1;
    AUTO_STATE struct state *state = state_open(NULL, true, err);
    if (!state || !(self->signing_key = signing_key_open(state->root, err)) ||
        !(self->inventory = inventory_of(&resolved->installation, err)) ||
        !(self->datasets = receipt_datasets(self->signing_key, resolved->profile, UINT64_MAX, err)))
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

struct run_receipt *run_receipt_begin(const char *path, const struct resolved_profile *resolved,
                                      const char *workspace, struct error *err)
{
    AUTO(run_receipt_free) struct run_receipt *self = xmalloc(sizeof *self);
    *self = (struct run_receipt){
        .destination.fd = -1,
        .subject = {resolved->profile, .journal = -1, .workspace = -1, .workspace_path = workspace},
    };
    return prepare(self, path, resolved, err) < 0 ? NULL : TAKE(self);
}

void run_receipt_free(struct run_receipt **pointer)
{
    AUTO_FREE struct run_receipt *self = TAKE(*pointer);
    if (!self)
        return;
    close_fd(&self->destination.fd);
    signing_key_close(&self->signing_key);
    json_decref(self->inventory);
    json_decref(self->datasets);
    close_fd(&self->subject.journal);
    close_fd(&self->subject.workspace);
}

int run_receipt_journal(const struct run_receipt *self)
{
    return self ? self->subject.journal : 0;
}

int run_receipt_write(const struct run_receipt *self, struct error *err)
{
    AUTO_BUFFER struct buffer receipt = {0};
    if (receipt_write(self->signing_key, &self->subject, &receipt, err) < 0)
        return error_wrap(err, "cannot make the receipt");
    return destination_write(&self->destination, buffer_view(&receipt), err);
}
