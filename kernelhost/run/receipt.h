/* `run --receipt`: what is noted before the run, and the receipt that is written after it. */
#pragma once

#include "kernelhost/receipts/receipt.h"
#include "kernelhost/run/output_file.h"

struct attestation;

/* `workspace` may be NULL. All three are borrowed. */
struct attestation *attestation_begin(const char *path, const struct recipe *recipe,
                                      const char *workspace, struct error *err);
void attestation_free(struct attestation **attestation);

/* For session_setup. It is 0, for none, without an attestation. */
int attestation_journal(const struct attestation *attestation);

/* Once the session has ended. */
int attestation_write(const struct attestation *attestation, struct error *err);
