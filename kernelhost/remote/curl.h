/* libcurl, which only a process that talks to a server loads. */
#pragma once

#include <curl/curl.h>

#include "base/library.h"

#define CURL_LIBRARY "libcurl.so.4"
#define CURL_CALL(name) LIBRARY_CALL(CURL_LIBRARY, curl_##name)
