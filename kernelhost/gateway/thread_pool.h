#pragma once

#include "base/thread_pool.h"
