// RLIMIT_NOFILE: a capture needs all of it, but a program that we start must get the user's own.
#pragma once

void descriptor_limit_raise(void);
// For a child, between fork and exec.
void descriptor_limit_restore(void);
