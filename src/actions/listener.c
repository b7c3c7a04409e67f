#include "pagesnoop/actions/listener.h"

#include "pagesnoop/base/alloc.h"

void notify(const struct listener *listener, enum notice kind, const char *format, ...)
{
    AUTO_FREE char *text = FORMAT_ARGUMENTS(format);
    listener->notice(kind, text);
}

void notify_progress_end(const struct listener *listener)
{
    listener->notice(NOTICE_PROGRESS, NULL);
}
