/* Turns what happened in a cell, and what a student wrote, into their notebook's result. */
#pragma once

#include "kernelhost/grading/run/referee.h"
#include "kernelhost/grading/run/runner.h"

/* A test that has run. */
struct finished_test {
    const struct cell *cell;
    const struct origin *origin;
    const struct outputs *decisive; /* as a cell_listener keeps them */
    const struct ruling *ruling;    /* just a step, if it ran in the student's kernel */
    bool watched;                   /* by the monitor or the referee, so the step has its value */
};

void score_finished_test(const struct run *run, const struct finished_test *test,
                         struct notebook_result *result);

/* Whether each answer was attempted, and the digests that tell when one changes. */
void score_answers(const struct repaired *repaired, struct notebook_result *result);

/* Adds what the student wrote, less white space. Returns false if that is nothing. */
bool hash_own_work(const struct repaired *repaired, const struct master *master,
                   struct hasher *hash);

/* The first line of an error among the outputs, if there is one. */
void describe_error(char detail[static RESULT_MAX_TEXT], const struct outputs *outputs);
