/* Puts an assignment together from the course's folders, its settings and its gradebook. */
#pragma once

#include "kernelhost/grading/course/assignment.h"
