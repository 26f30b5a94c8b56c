/* `run --receipt`: what is noted before the run, and the receipt that is written after it. */
#pragma once

#include "kernelhost/receipts/receipt.h"
#include "kernelhost/run/output_file.h"

struct run_receipt;

/* `workspace` may be NULL. All three are borrowed. */
struct run_receipt *run_receipt_begin(const char *path, const struct resolved_profile *resolved,
                                      const char *workspace, struct error *err);
void run_receipt_free(struct run_receipt **receipt);

/* For session_setup. It is 0, for none, without a receipt. */
int run_receipt_journal(const struct run_receipt *receipt);

/* Once the session has ended. */
int run_receipt_write(const struct run_receipt *receipt, struct error *err);
