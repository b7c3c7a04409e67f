// --code. It holds for every stream of the command, so it applies where streams are opened.
#pragma once

#include <argp.h>

#include "pagesnoop/model/sink.h"

#define AUTO_CODE_VIEW AUTO(code_option_end)

extern const struct argp code_argp;

bool code_option_is_set(void);

// The sink to stream to. Sets `*view` to what code_option_end must release.
struct sink *code_option_apply(struct sink *sink, struct sink **view);
void code_option_end(struct sink **view);
