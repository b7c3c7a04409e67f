// Running a capture as every sampling command does: notes, signals, progress and exit status.
#pragma once

#include "pagesnoop/capture/capture.h"

struct session {
    struct capture *capture;
    int signal_fd; // readable on SIGINT, SIGTERM and SIGHUP, which are blocked meanwhile
    sigset_t previous_mask;
    struct sink *code_view;
    struct capture_result result;
    uint64_t duration;
    bool interrupted;
    uint64_t interrupted_at;
};

// SIGINT, SIGTERM, and SIGHUP unless it is ignored, as under nohup.
sigset_t ending_signals(void);
// Opens the capture, says which source it uses, and starts the target. Like the functions below
// it prints its errors and returns an exit status. After STATUS_OK, call session_close.
int session_open(struct session *session, const struct capture_options *options);
// Starts streaming to the sink, or to its view of the code.
MUST_CHECK struct error *session_stream(struct session *session, struct sink *sink);

// Streams to the sink, with progress on a terminal, until the capture ends or a signal arrives.
int session_run(struct session *session, struct sink *sink);
void session_close(struct session *session);
