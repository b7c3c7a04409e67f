// cmocka, and assertions about errors.
#pragma once

#include "pagesnoop/base/error.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

#define assert_succeeds(call)                  \
    do {                                       \
        struct error *failure_ = (call);       \
        if (failure_)                          \
            fail_msg("%s", failure_->message); \
    } while (0)

#define assert_fails_with(call, part)                                                         \
    do {                                                                                      \
        struct error *failure_ = (call);                                                      \
        if (!failure_ || !strstr(failure_->message, part))                                    \
            fail_msg("expected '%s', got '%s'", part, failure_ ? failure_->message : "none"); \
        error_destroy(failure_);                                                              \
    } while (0)
