// Assertions about the wording of messages.
#pragma once

#include "support/check.h"

#define assert_mentions(text, part)                                         \
    do {                                                                    \
        const char *text_ = (text) ?: "";                                   \
        if (!strstr(text_, part))                                           \
            fail_msg("expected '%s' in '%s'", (const char *)(part), text_); \
    } while (0)

// The error's message holds `cause` and its hint `cure`.
#define assert_refused(call, cause, cure)                                     \
    do {                                                                      \
        AUTO_ERROR struct error *error_ = (call);                             \
        assert_mentions(error_ ? error_->message : "no error at all", cause); \
        assert_mentions(error_ ? error_->hint : NULL, cure);                  \
    } while (0)
