// Frame rules from a file's .eh_frame.
#pragma once

#include "pagesnoop/symbols/elf_file.h"
#include "pagesnoop/symbols/frame_rule.h"

struct call_frames;

// The file must outlive them.
struct call_frames *call_frames_create(struct elf_file *file);
void call_frames_destroy(struct call_frames *frames);

struct frame_rule call_frames_rule(struct call_frames *frames, uint64_t address);
