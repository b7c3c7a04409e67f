// Running a capture as every sampling command does: with its notes, its progress and signals.
#pragma once

#include "pagesnoop/actions/listener.h"
#include "pagesnoop/capture/capture.h"

struct session_options {
    struct capture_options capture;
    const struct listener *listener;
    bool of_code;   // stream each sample's instruction in the place of its data
    bool of_stalls; // stream the stalls in the place of the samples
    bool repeats;   // an earlier session has given the notes about the source
    bool is_titled; // the result names the source, so a note does only if a better one was refused
    // Optional: asked many times a second whether session_run should end early.
    bool (*should_stop)(void *context, struct capture_progress progress);
    void *context;
};

struct session {
    const struct session_options *options;
    struct capture *capture;
    int signal_fd; // readable on the ending signals, which are blocked meanwhile
    sigset_t previous_mask;
    struct sink *code_view, *stall_view;
    struct capture_result result;
    int command_errno; // why the command could not be run
    bool interrupted;
    uint64_t interrupted_at;
};

// SIGINT, SIGTERM, and SIGHUP unless it is ignored, as under nohup.
sigset_t ending_signals(void);
// Empties a signalfd that does not block. Returns whether it held a signal.
bool drain_signals(int fd);
// Opens the capture, says which source it uses, and starts the target. The options must outlive the
// session. After success, call session_close.
MUST_CHECK struct error *session_open(struct session *session,
                                      const struct session_options *options);
// Starts streaming to the sink.
MUST_CHECK struct error *session_stream(struct session *session, struct sink *sink);
// Streams to the sink until the capture ends or a signal arrives.
MUST_CHECK struct error *session_run(struct session *session, struct sink *sink);
void session_close(struct session *session);
