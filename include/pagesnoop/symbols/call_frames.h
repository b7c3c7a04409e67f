// Frame rules from a file's .eh_frame or .debug_frame.
#pragma once

#include "pagesnoop/symbols/elf_file.h"
#include "pagesnoop/symbols/frame_rule.h"

struct call_frames;

// The file must outlive them. The second gives NULL if the file is NULL or lacks the section.
struct call_frames *call_frames_create(struct elf_file *file);
struct call_frames *call_frames_create_for_debugging(struct elf_file *file);
void call_frames_destroy(struct call_frames *frames);

// `frames` may be NULL.
struct frame_rule call_frames_rule(struct call_frames *frames, uint64_t address);
